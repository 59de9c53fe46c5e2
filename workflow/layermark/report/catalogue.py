"""Every figure and table, by the name that configs and files give it, in the order of the page."""

from collections.abc import Callable
from functools import partial

from layermark.analysis.contrasts import AXES
from layermark.analysis.result_set import ResultSet
from layermark.report.figures import (
    accuracy,
    batch_scaling,
    counters,
    generation,
    network_time,
    network_totals,
    roofline,
    speedup,
    thread_scaling,
    time_by_layer,
    workspace,
)
from layermark.report.item import FigureOptions, ReportItem
from layermark.report.tables import changes, headroom, speedups, times

REPORT_ITEMS: dict[str, Callable[[ResultSet, FigureOptions], ReportItem | None]] = {
    "generation": generation.draw,
    "changes": changes.draw,
    "network_time": network_time.draw,
    "network_totals": network_totals.draw,
    "headroom": headroom.draw,
    "roofline": roofline.draw,
    "time_by_layer": time_by_layer.draw,
    "speedups": speedups.draw,
    "speedup_by_machine": partial(speedup.draw, "results"),
    "speedup_by_backend": partial(speedup.draw, "contender"),
    "speedup_by_precision": partial(speedup.draw, "precision"),
    "speedup_by_layout": partial(speedup.draw, "layout"),
    "batch_scaling": batch_scaling.draw,
    "thread_scaling": thread_scaling.draw,
    "speedup_by_cache": partial(speedup.draw, "cache"),
    "workspace": workspace.draw,
    "speedup_by_algorithm": partial(speedup.draw, "algorithm"),
    "accuracy": accuracy.draw,
    "utilisation": counters.draw_utilisation,
    "stalls": counters.draw_stalls,
    "times": times.draw,
}

# The columns whose values can be the reference of a figure or table's speed-ups.
OVER = {
    **{f"speedup_by_{axis}": [axis] for axis in AXES},
    **{"speedup_by_machine": ["results"], "speedups": list(AXES), "network_totals": ["workload"]},
    **{"speedup_by_backend": ["contender"]},
    **{name: ["results", "contender"] for name in ("changes", "plot")},
    **{"thread_scaling": ["threads"], "accuracy": ["precision"]},
}
