"""What got slower or faster, worst first."""

from collections.abc import Sequence

from layermark.analysis.duels import duels_in
from layermark.analysis.labels import Setups, layer_labels
from layermark.analysis.race import Duel
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import timed
from layermark.analysis.speedup import Verdict
from layermark.analysis.table import Row
from layermark.core.values import spell
from layermark.report.captions import aliases, conditions, left_out
from layermark.report.item import FigureOptions, Table
from layermark.report.numbers import Value, format_time, supported
from layermark.report.picking import mode_of

_MOST_ROWS = 45


def draw(result_set: ResultSet, options: FigureOptions) -> Table | None:
    return table_of(duels_in(result_set, options.reference), result_set, options)


def table_of(duels: Sequence[Duel], result_set: ResultSet, options: FigureOptions) -> Table | None:
    """The LaTeX lists the clear changes and the totals. The CSV has every case."""
    if not (duels := [duel for duel in duels if duel.speedup]):
        return None
    times = ["Baseline", "Candidate"] * options.is_wide
    cells = [["Layer", "Mode", "Verdict", "Batch", *times, "Speed-up", "95% interval"]]
    shown, found = [], 0
    for duel in duels:
        changed = [row for row in cases_of(duel) if is_change(row)]
        shown += (own := changed[: max(1, _MOST_ROWS // len(duels) - 2)])
        found += len(changed)
        total = duel.total | {"label": "total" + " (incomplete)" * _is_partial(duel), "way": ""}
        cells.append([f"{duel.contender} against {duel.baseline}"])
        cells += [_cells(row, is_wide=options.is_wide) for row in (*own, total)]
    gaps = dict.fromkeys(sentence for duel in duels for sentence in duel.gaps)
    tolerances = " or ".join(dict.fromkeys(f"{spell(duel.tolerance)}%" for duel in duels))
    caption = "".join(f"{sentence} " for sentence in gaps) + (
        f"Cases whose whole interval lies beyond a tolerance of {tolerances}, worst first. "
        "A speed-up is the baseline's time over the candidate's. The total is the sum of all "
        "shared cases, each as often as it runs."
        + left_out(len(shown), found, "changes")
        + aliases(shown)
        + f" {conditions(result_set, timed(result_set.rows))}"
    )
    numbers = [row | {"baseline": duel.baseline} for duel in duels for row in duel.rows]
    return Table("What changed", caption, numbers, cells, 3)


def cases_of(duel: Duel) -> list[Row]:
    """Worst first, with a `label`, with `way` where setups differ, and with `took_turns`."""
    comparison = duel.comparison
    rows = comparison.by_urgency
    pairs = zip(comparison.rows, comparison.pairs, strict=False)  # rows of kernels come last
    paired = {id(row) for row, pair in pairs if pair.is_paired}
    # A case that only the baseline has is not another way of running the candidate.
    own = [row | {"contender": ""} for row in rows] if _is_one_on_one(duel) else rows
    ways = list(map(Setups(own).of, own))
    return [
        row | {"label": label, "way": way * (len(set(ways)) > 1), "took_turns": id(row) in paired}
        for row, label, way in zip(rows, layer_labels(rows), ways, strict=True)
    ]


def _is_one_on_one(duel: Duel) -> bool:
    sides = duel.comparison.old, duel.comparison.new
    return all(len({row["contender"] for row in side.rows}) <= 1 for side in sides)


def is_change(row: Row) -> bool:
    return bool(row["is_lost"] or row["verdict"] in (Verdict.SLOWER, Verdict.FASTER))


def verdict_of(row: Row) -> str:
    return "now fails" if row["is_lost"] else str(row["verdict"])


def speedup_texts(row: Row) -> tuple[str, str]:
    """The speed-up and its interval, rounded as in every table."""
    ends = row["speedup_low"], row["speedup_high"]
    return supported(Value(row["speedup"], *ends)) if row["speedup"] else ("", "")


def _is_partial(duel: Duel) -> bool:
    return any(sentence.startswith("Incomplete") for sentence in duel.gaps)


def _cells(row: Row, *, is_wide: bool) -> list[str]:
    times = [format_time(row[side]) if row[side] else "" for side in ("old_us", "new_us")]
    name = ", ".join(filter(None, (row["label"], row["way"])))
    described = name, mode_of(row), verdict_of(row), str(row["n"] or "")
    return [*described, *times * is_wide, *speedup_texts(row)]
