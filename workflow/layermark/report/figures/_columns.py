"""The columns that a plot can show: those of results.csv, the layers' keys, and a few more."""

from collections.abc import Hashable, Sequence

from layermark.analysis.comparison import speedup_columns
from layermark.analysis.contrasts import contrasts
from layermark.analysis.layer_keys import keys_of, varying_keys
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import distinct, with_kernel
from layermark.analysis.table import COLUMNS, Row
from layermark.core.errors import BadInput
from layermark.core.values import shorten, suggestion
from layermark.report.numbers import Value, time_of
from layermark.report.picking import single_layers

DERIVED = ("speedup", "share_of_roof", "flops_per_byte")
_NAMES = {
    **{"median_us": "time (µs)", "min_us": "least time (µs)", "tflops": "TFLOP/s"},
    **{"gb_per_s": "GB/s", "n": "batch size", "batch_size": "batch size", "flops": "FLOPs"},
    **{"flops_per_byte": "arithmetic intensity (FLOP/byte)", "share_of_roof": "share of the roof"},
    **{"workspace_bytes": "workspace (bytes)", "energy_uj": "energy (µJ)"},
}


class Plotted:
    """The rows of a result set, each with all of the columns that were asked for."""

    def __init__(self, result_set: ResultSet, asked: Sequence[str], reference: Hashable) -> None:
        self.roofs, self._baseline = Roofs(result_set), ""
        rows = result_set.rows
        keys = dict.fromkeys(key for each in distinct(rows, "params") for key in keys_of(each))
        known = [*COLUMNS, *keys, "results", "batch_size", *DERIVED]
        if unknown := [column for column in asked if column not in known]:
            hint = suggestion(unknown[0], known)
            raise BadInput(f"these results have no column {shorten(unknown[0])}; {hint}")
        # What can tell two cases apart, the coarsest first.
        self.shapes = ["layer", *varying_keys(rows, taken=())]
        if "speedup" in asked:
            rows = self._with_speedups(result_set, reference)
        rows = single_layers(rows) or rows  # whole networks only where `only` left nothing else
        self.rows = [
            {"gap": "", **dict.fromkeys(keys), **keys_of(row["params"]), **with_kernel(row)}
            | {"batch_size": row["n"], "flops_per_byte": row["flops"] / (row["bytes"] or 1)}
            | {"name": row["label"], "share_of_roof": self.roofs.share_of(row)}
            for row in rows
        ]

    def _with_speedups(self, result_set: ResultSet, reference: Hashable) -> list[Row]:
        """Over the first folder if there are several, and otherwise over the first contender."""
        by_folder = len(result_set.folders) > 1 and reference in (None, *result_set.folders)
        found = contrasts(result_set, "results" if by_folder else "contender", reference)
        if not found:
            raise BadInput("speedup needs two folders, or two contenders, that share a case")
        self._baseline = found[0].reference
        pairs = {id(pair): pair for each in found for pair in each.pairs if pair.new}
        return [
            pair.row | speedup_columns(pair.speedup) | {"gap": pair.gap, "baseline": pair.old}
            for pair in pairs.values()
        ]

    def name(self, column: str) -> str:
        """For an axis."""
        over = f"speed-up over {self._baseline}"
        return over if column == "speedup" else _NAMES.get(column, column)

    @staticmethod
    def with_baselines(rows: Sequence[Row]) -> list[Row]:
        return [*filter(None, (row.get("baseline") for row in rows)), *rows]

    @staticmethod
    def value(row: Row, column: str) -> Value | None:
        """With its 95% interval, if it is a time, a rate or a speed-up."""
        if (centre := row[column]) is None:
            return None
        if column == "speedup":
            return Value(centre, row["speedup_low"], row["speedup_high"])
        if (time := time_of(row)) and column in ("tflops", "gb_per_s", "share_of_roof"):
            low, high = (end and centre * (time.centre / end) for end in (time.high, time.low))
            return Value(centre, low, high)
        return time if column == "median_us" else Value(centre)
