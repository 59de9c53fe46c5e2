"""A figure's `only`: the part of a result set that it shows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from layermark.analysis.folder import Results
from layermark.analysis.layer_keys import keys_of
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import grouped, key_of
from layermark.analysis.table import OPTIONS, RUN_COLUMNS, Row
from layermark.analysis.usage import SWEPT
from layermark.config.yaml_nodes import Node, refuse_unknown
from layermark.core.errors import BadInput
from layermark.core.values import shorten, spell, suggestion

# `only` takes these, besides every column of results.csv and every key of a layer.
FILTERS = ("workload", "batch_size", "results")
# These choose between a workload's sums. A filter on any other column takes layers out of a sum.
_OF_A_SUM = {*FILTERS, *OPTIONS, *SWEPT, "mode", "backend", "contender", "device_name"}


def narrowed(result_set: ResultSet, only: Mapping[str, Node]) -> ResultSet:
    """A value that no row has is refused, since a figure would silently lack it."""
    folders = result_set.folders.items()
    views = [view for name, results in folders for _, _, view in _views(name, results)]
    refuse_unknown(only, "only", list(dict.fromkeys(key for view in views for key in view)))
    wanted: dict[str, set[str]] = {}
    for key, listed in only.items():
        known = {word for view in views for word in _words(view, key)}
        wanted[key] = {_as_spelt(node, key, known) for node in listed.items()}
    kept = {name: _kept(name, results, wanted) for name, results in folders}
    return ResultSet(kept, result_set.whole)


def _as_spelt(node: Node, key: str, known: set[str]) -> str:
    """The value as the rows spell it, such as 1e-05 for 0.00001, or true for True."""
    spellings = [node.text(), node.text().lower()]
    with suppress(ValueError):
        spellings.append(spell(float(node.text())))
    if found := [text for text in spellings if text in known]:
        return found[0]
    hint = f"; {suggestion(node.text(), sorted(known)[:50])}" if known else ""
    raise BadInput(f"no row has the {key} {shorten(node.text())}{hint}", node.place)


def _kept(folder: str, results: Results, wanted: Mapping[str, set[str]]) -> Results:
    """A workload keeps its uses of the rows that go, so that its sum shows what it lacks."""
    rows: dict[int, Row] = {}
    usage: dict[int, Row] = {}
    calls: dict[int, dict[str, int]] = defaultdict(dict)  # of each row, by workload
    tuned = {row["layer"] for row in results.rows if row["algorithm"] != "fastest"}
    for row, use, view in _views(folder, results):
        unmet = {key for key, values in wanted.items() if not values & _words(view, key)}
        unmet -= set() if row["layer"] in tuned else {"algorithm"}
        if not unmet:
            calls[id(row)][view["workload"]] = (use or row)["count"]
            own = {"name": view["name"], "count": sum(calls[id(row)].values())}
            rows[id(row)] = row | own if "workload" in wanted else row
        if use and unmet & _OF_A_SUM <= {column for column in SWEPT if not use[column]}:
            usage[id(use)] = use
    return replace(results, rows=list(rows.values()), usage=list(usage.values()))


def _views(folder: str, results: Results) -> Iterator[tuple[Row, Row | None, Row]]:
    """Each row as each workload that runs it sees it, with its own names and batch size."""
    uses = grouped(results.usage, *RUN_COLUMNS)
    for row in results.rows:
        plain = {**keys_of(row["params"]), **row}
        plain |= {"workload": "", "batch_size": row["n"], "results": folder}
        for use in uses.get(key_of(row, *RUN_COLUMNS), ()):
            yield row, use, plain | {name: v for name, v in use.items() if v and name in plain}
        if key_of(row, *RUN_COLUMNS) not in uses:
            yield row, None, plain


def _words(view: Row, key: str) -> set[str]:
    if key == "mode" and view[key].startswith("backward"):
        return {view[key], "backward"}
    return set() if view.get(key) in (None, "") else set(spell(view[key]).split(";"))
