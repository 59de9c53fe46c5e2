"""Which layers and modes each backend timed, and why not the others."""

from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, grouped, timed
from layermark.report.picking import in_mode_order

_MOST_REASONS = 40


class Coverage:
    def __init__(self, result_set: ResultSet) -> None:
        def side(folder: str, backend: str) -> str:
            return f"{folder}: {backend}" if len(result_set.folders) > 1 else backend

        rows = [row | {"side": side(row["results"], row["contender"])} for row in result_set.rows]
        self.layers, self.sides = distinct(rows, "layer"), distinct(rows, "side")
        self.modes = distinct(in_mode_order(rows), "mode")
        self.cells = {
            cell: (len(timed(own)), len(own))
            for cell, own in grouped(rows, "layer", "side", "mode").items()
        }
        gaps = grouped((row for row in rows if row["status"] != "ok"), "side", "status", "reason")
        commonest = sorted(gaps.items(), key=lambda gap: -len(gap[1]))
        self.reasons = [
            (*key, len(own), distinct(own, "layer"), distinct(own, "precision"))
            for key, own in commonest[:_MOST_REASONS]
        ]
        self.more_reasons = len(gaps) - len(self.reasons)
        self.is_telling = bool(gaps) or len(self.sides) > 1
