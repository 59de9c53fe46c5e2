"""The figures and tables that a user orders, in a config's `figures` or with `layermark plot`."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from layermark.analysis.narrowing import narrowed
from layermark.analysis.renaming import renamable, renamed
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct
from layermark.analysis.sheets import printable
from layermark.config.yaml_nodes import Node, refuse_unknown
from layermark.core.errors import BadInput, reported_at
from layermark.core.values import choice, real, shorten, spell, suggestion
from layermark.report.catalogue import OVER, REPORT_ITEMS
from layermark.report.charts import texts
from layermark.report.figures import plot
from layermark.report.item import FigureOptions, Plot, ReportItem
from layermark.report.style import WIDTHS, paper_style
from layermark.workloads.text import find_file

PUBLISHED = Path("results/published")
PLOT = "plot"
_OF_A_PLOT = plot.Layout._fields
_LABELS = ("title", "x_label", "y_label")
KEYS = ("type", "name", "results", "width", "only", "over", "rename", *_LABELS, *_OF_A_PLOT)
_TYPE = choice(PLOT, *REPORT_ITEMS, speedup_by_contender="speedup_by_backend")
_INCHES = real("single, double, or inches from 2.5 to 20", lambda inches: 2.5 <= inches <= 20)
_MOST_ITEMS, _LONGEST_LABEL = 200, 200

Nodes = Mapping[str, Node]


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
            order = read_order(entry)
            if orders.setdefault(order.name.lower(), order) is not order:
                raise BadInput(f"{order.name} is there twice: give one a `name`", entry.place)
    return list(orders.values())


def save_orders(orders: Iterable[Order], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with paper_style():
        for order in orders:
            order.report_item.save(folder, order.name, order.options)


def read_order(entry: Node, folders: Sequence[Path] = ()) -> Order:
    """Call it within `paper_style`. `folders` take the place of the entry's `results`."""
    nodes = {"type": entry} if entry.is_text else entry.mapping()
    refuse_unknown(nodes, "a figure", KEYS)
    if "type" not in nodes:
        types = ", ".join([PLOT, *REPORT_ITEMS])
        raise BadInput(f"a figure needs a `type`: one of {types}", entry.place)
    kind = nodes["type"].value(_TYPE)
    name = nodes["name"].value(file_name) if "name" in nodes else kind
    width = nodes["width"].value(_width) if "width" in nodes else WIDTHS["double"]
    layout = _layout(kind, nodes, entry)
    result_set = ResultSet.read(folders or _folders(nodes.get("results"), entry))
    result_set = narrowed(result_set, nodes["only"].mapping()) if "only" in nodes else result_set
    reference = _reference(result_set, kind, nodes["over"]) if "over" in nodes else None
    renames = nodes["rename"].mapping(keeps_case=True) if "rename" in nodes else {}
    names = {old: node.value(_label) for old, node in renames.items()}
    known = {name for kind in renamable(result_set) for name in kind}
    with reported_at(entry.place):
        result_set = renamed(result_set, names)
        options = FigureOptions(width, names.get(str(reference), reference))
        item = (
            plot.draw(layout, result_set, options)
            if layout
            else REPORT_ITEMS[kind](result_set, options)
        )
    if not item:
        problem = f"{', '.join(result_set.folders)} has nothing to show as {kind}"
        raise BadInput(f"{problem}; docs/reports.md says what each type needs", entry.place)
    _rename_phrases(item, renames, known)
    return Order(name, options, _labelled(item, nodes))


def file_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", text):
        raise BadInput(f"{shorten(text)} names files for LaTeX: use A to Z, digits, _ and - only")
    return text


def _width(text: str) -> float:
    return WIDTHS.get(text.lower()) or _INCHES(text.removesuffix("in").strip())


def _label(text: str) -> str:
    if len(text) > _LONGEST_LABEL:
        raise BadInput(f"is past the limit of {_LONGEST_LABEL} characters")
    return printable(" ".join(text.split()))


def _layout(kind: str, nodes: Nodes, entry: Node) -> plot.Layout | None:
    if kind != PLOT:
        if stray := [key for key in _OF_A_PLOT if key in nodes]:
            problem = f"{kind} chooses its own axes; `{stray[0]}` is for the type plot"
            raise BadInput(problem, nodes[stray[0]].place)
        return None
    if not {"x", "y"} <= nodes.keys():
        raise BadInput("a plot needs `x` and `y`, such as num_output and tflops", entry.place)

    def listed(key: str) -> list[Node]:
        return nodes[key].items() if key in nodes else []

    x, y = (nodes[key].value(str.lower) for key in "xy")
    series, panel = ([n.value(str.lower) for n in listed(key)] for key in ("series", "panel"))
    return plot.Layout(x, y, series, panel, [n.value(choice("x", "y")) for n in listed("log")])


def _rename_phrases(item: ReportItem, renames: Nodes, known: set[str]) -> None:
    """Folders, contenders and workloads, which are `known`, were renamed before the drawing."""
    phrases = texts.phrases_in(item.figure) if isinstance(item, Plot) else set()
    for old, node in renames.items():
        if old not in known | phrases:
            hint = suggestion(old, sorted(known) + sorted(phrases)[-40:])
            raise BadInput(f"rename: the figure has no {shorten(old)}; {hint}", node.place)
    names = {old: node.value(_label) for old, node in renames.items()}
    fresh = {new for old, new in names.items() if old in known}
    rest = {old: new for old, new in names.items() if old in phrases - fresh}
    if rest and isinstance(item, Plot):
        texts.rename_phrases(item.figure, rest)


def _labelled(item: ReportItem, nodes: Nodes) -> ReportItem:
    """A figure's title is drawn above it. A table's opens its caption."""
    labels = {key: nodes[key].value(_label) for key in _LABELS if key in nodes}
    title = labels.pop("title", "")
    for key, label in labels.items():
        if not isinstance(item, Plot):
            raise BadInput(f"a table has no axes, so it takes no `{key}`", nodes[key].place)
        texts.set_label(item.figure, key[0], label)
    if title and isinstance(item, Plot):
        texts.set_title(item.figure, title)
    elif title:
        return replace(item, caption=f"{title.removesuffix('.')}. {item.caption}")
    return item


def _folders(results: Node | None, entry: Node) -> list[Path]:
    """By default, every published folder."""
    published = [table.parent for table in sorted(PUBLISHED.glob("**/results.csv"))]
    if not (results or published):
        problem = f"{PUBLISHED}/ has no results: copy a folder there, or name one in `results`"
        raise BadInput(problem, entry.place)
    return [_folder(node, published) for node in results.items()] if results else published


def _folder(node: Node, published: Sequence[Path]) -> Path:
    """A published folder, a run's label, or a path."""
    name = node.text()
    for parent in (PUBLISHED, PUBLISHED.parent):
        if find_file(str(parent / name / "results.csv"), Path()):
            return parent / name
    if path := find_file(name, Path(node.place.source).parent):
        return path
    labels = [str(folder.relative_to(PUBLISHED)) for folder in published]
    hint = f"; {suggestion(name, labels)}" if labels else ""
    raise BadInput(f"there is no results folder {shorten(name)}{hint}", node.place)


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
