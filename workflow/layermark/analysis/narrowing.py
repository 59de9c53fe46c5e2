"""A figure's `only`: the part of a result set that it shows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import grouped, key_of
from layermark.analysis.table import RUN_COLUMNS, Row
from layermark.analysis.usage import SWEPT
from layermark.config.yaml_nodes import Node, refuse_unknown
from layermark.core.errors import BadInput
from layermark.core.values import shorten, spell, suggestion

FILTERS = (
    *("workload", "name", "layer", "mode", "batch_size", "backend", "contender", "precision"),
    *("layout", "threads", "cache", "algorithm", "device"),
)


def narrowed(result_set: ResultSet, only: Mapping[str, Node]) -> ResultSet:
    """A value that no row has is refused, since a figure would silently lack it."""
    refuse_unknown(only, "only", FILTERS)
    views = [view for results in result_set.folders.values() for _, _, view in _views(results)]
    for key, listed in only.items():
        known = sorted({word for view in views for word in _words(view, key)})
        for node in listed.items():
            if node.text() not in known:
                problem = f"no row has the {key} {shorten(node.text())}"
                raise BadInput(f"{problem}; {suggestion(node.text(), known[:50])}", node.place)
    wanted = {key: {node.text() for node in listed.items()} for key, listed in only.items()}
    kept = {name: _kept(results, wanted) for name, results in result_set.folders.items()}
    return ResultSet(kept, result_set.whole)


def _kept(results: Results, wanted: Mapping[str, set[str]]) -> Results:
    """A workload keeps its uses of the rows that go, so that its sum shows what it lacks."""
    rows: dict[int, Row] = {}
    usage: dict[int, Row] = {}
    tuned = {row["layer"] for row in results.rows if row["algorithm"] != "fastest"}
    for row, use, view in _views(results):
        unmet = {key for key, values in wanted.items() if not values & _words(view, key)}
        unmet -= set() if row["layer"] in tuned else {"algorithm"}
        if not unmet:
            rows[id(row)] = row | {"name": view["name"]} if "workload" in wanted else row
        if use and unmet <= {"name", "layer", *(column for column in SWEPT if not use[column])}:
            usage[id(use)] = use
    return replace(results, rows=list(rows.values()), usage=list(usage.values()))


def _views(results: Results) -> Iterator[tuple[Row, Row | None, Row]]:
    """Each row as each workload that runs it sees it, with its own names and batch size."""
    uses = grouped(results.usage, *RUN_COLUMNS)
    for row in results.rows:
        plain = row | {"workload": "", "batch_size": row["n"]}
        for use in uses.get(key_of(row, *RUN_COLUMNS), ()):
            yield row, use, plain | {name: value for name, value in use.items() if value}
        if key_of(row, *RUN_COLUMNS) not in uses:
            yield row, None, plain


def _words(view: Row, key: str) -> set[str]:
    if key == "mode" and view[key].startswith("backward"):
        return {view[key], "backward"}
    return set(spell(view[key]).split(";")) if view[key] else set()
