"""The rows of workloads.csv: how often each network, log or table of the config makes each run."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import product

from layermark.analysis.table import COLUMNS, RUN_COLUMNS, Row, joined, run_columns
from layermark.config.matrix import Reading, Use
from layermark.workloads.workload import Generation

# The values that the matrix chose. One is empty where the source states its own.
SWEPT = {"batch_size": int, "precision": str, "layout": str, "weights": str}
USAGE_COLUMNS = {
    **{"workload": str, "skipped": int, **SWEPT, "name": str, "count": int},
    **{name: COLUMNS[name] for name in RUN_COLUMNS},
    **{"skipped_types": str, "skipped_without_work": int, "note": str},
    # `is_cooled`: the run is cold only because the workload's weights exceed the cache.
    **{"is_cooled": bool, "resident_bytes": int, "model": str, "phase": str, "length": int},
}


def usage_rows(uses: Iterable[Use]) -> list[Row]:
    groups: dict[tuple[object, ...], tuple[Row, list[Use]]] = {}
    reading_columns = cache(_reading_columns)
    for use in uses:
        entry, item, batch_sizes, run, choices, is_cooled = use
        keeps_precision = item.precision and "precisions" not in entry.axes
        keeps_layout = item.layout and "layouts" not in entry.axes
        for batch, weights in (
            product(batch_sizes or [0], choices or [""]) if entry.workload else ()
        ):
            swept = {
                "workload": joined([entry.workload]),
                **reading_columns(entry.reading),
                "batch_size": batch or None,
                "precision": "" if keeps_precision else run.case.precision.value,
                "layout": "" if keeps_layout else run.case.layout.value,
                "weights": weights,
                "is_cooled": is_cooled,
            }
            groups.setdefault((*swept.values(), run), (swept, []))[1].append(use)
    return [
        swept
        | {"name": joined(use.item.name for use in own), "count": sum(u.item.count for u in own)}
        | run_columns(own[0].run)
        | {"resident_bytes": own[0].run.case.resident_bytes}
        for swept, own in groups.values()
    ]


def _reading_columns(reading: Reading) -> Row:
    model, phase, length = reading.generation or ("", "", None)
    return {
        **{"model": joined([model]), "phase": phase, "length": length},
        "skipped": sum(count for _, count in reading.skipped),
        "skipped_types": joined(f"{count} {kind}" for kind, count in reading.skipped),
        "skipped_without_work": reading.skipped_without_work,
        "note": reading.note,
    }


def generation_in(use: Row) -> Generation | None:
    is_stated = use["phase"] in ("prefill", "decode") and use["length"]
    return Generation(use["model"], use["phase"], use["length"]) if is_stated else None


def skipped_in(use: Row) -> Counter[str]:
    """The work that was skipped in reading a workload, by type. Older folders give no types."""
    listed = (each.partition(" ") for each in use["skipped_types"].split(";"))
    counts = Counter({kind: int(count) for count, _, kind in listed if count.isdecimal()})
    return counts + Counter({"": (use["skipped"] or 0) - counts.total()})
