"""The figures and tables that a config names, from published results."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from layermark.analysis.narrowing import narrowed
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct
from layermark.config.yaml_nodes import Node, refuse_unknown
from layermark.core.errors import BadInput
from layermark.core.values import choice, shorten, spell, suggestion
from layermark.report.catalogue import OVER, REPORT_ITEMS
from layermark.report.item import FigureOptions, ReportItem
from layermark.report.style import WIDTHS, paper_style

PUBLISHED = Path("results/published")
KEYS = ("type", "name", "results", "width", "only", "over")
_MOST_ITEMS = 200


@dataclass(frozen=True)
class Order:
    name: str
    options: FigureOptions
    report_item: ReportItem


def read_orders(figures: Node) -> list[Order]:
    """Each is drawn, so that nothing is written unless all can be."""
    if len(entries := figures.items()) > _MOST_ITEMS:
        raise BadInput(f"figures is past the limit of {_MOST_ITEMS} entries", figures.place)
    orders: dict[str, Order] = {}
    with paper_style():
        for entry in entries:
            order = _order(entry)
            if orders.setdefault(order.name.lower(), order) is not order:
                raise BadInput(f"{order.name} is there twice: give one a `name`", entry.place)
    return list(orders.values())


def save_orders(orders: Iterable[Order], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with paper_style():
        for order in orders:
            order.report_item.save(folder, order.name, order.options)


def _order(entry: Node) -> Order:
    nodes = {"type": entry} if entry.is_text else entry.mapping()
    refuse_unknown(nodes, "a figure", KEYS)
    if "type" not in nodes:
        raise BadInput(f"a figure needs a `type`: one of {', '.join(REPORT_ITEMS)}", entry.place)
    kind = nodes["type"].value(choice(*REPORT_ITEMS))
    name = nodes["name"].value(_file_name) if "name" in nodes else kind
    width = nodes["width"].value(choice(*WIDTHS)) if "width" in nodes else "double"
    result_set = ResultSet.read(_folders(nodes.get("results"), entry))
    result_set = narrowed(result_set, nodes["only"].mapping()) if "only" in nodes else result_set
    options = FigureOptions(
        WIDTHS[width], _reference(result_set, kind, nodes["over"]) if "over" in nodes else None
    )
    if not (report_item := REPORT_ITEMS[kind](result_set, options)):
        problem = f"{', '.join(result_set.folders)} has nothing to show as {kind}"
        raise BadInput(f"{problem}; docs/reports.md says what each type needs", entry.place)
    return Order(name, options, report_item)


def _file_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", text):
        raise BadInput(f"{shorten(text)} names files for LaTeX: use A to Z, digits, _ and - only")
    return text


def _folders(results: Node | None, entry: Node) -> list[Path]:
    tables = sorted(PUBLISHED.glob("**/results.csv"))
    labels = [str(table.parent.relative_to(PUBLISHED)) for table in tables]
    if not labels:
        raise BadInput(f"{PUBLISHED}/ has no results: copy a results folder there", entry.place)
    for node in results.items() if results else ():
        if node.text() not in labels:
            problem = f"{PUBLISHED}/ has no {shorten(node.text())}"
            raise BadInput(f"{problem}; {suggestion(node.text(), labels)}", node.place)
    return [
        PUBLISHED / label for label in ([n.text() for n in results.items()] if results else labels)
    ]


def _reference(result_set: ResultSet, kind: str, over: Node) -> Hashable:
    if kind not in OVER:
        raise BadInput(f"{kind} shows no speed-ups, so it takes no `over`", over.place)
    rows = result_set.usage if OVER[kind] == ["workload"] else result_set.rows
    spelt: dict[str, Hashable] = {
        spell(value): value for name in OVER[kind] for value in distinct(rows, name) if value
    }
    if over.text() not in spelt:
        problem = f"over: for {kind} these results have no {shorten(over.text())}"
        raise BadInput(f"{problem}; {suggestion(over.text(), spelt)}", over.place)
    return spelt[over.text()]
