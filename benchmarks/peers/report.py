"""The table of goals, and the file that holds every figure behind it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from benchmarks.markdown import print_table
from benchmarks.peers import goals
from benchmarks.peers.goals import Ratio, Score
from layermark.analysis.table import Row

GOALS = {
    "timer": (
        f"within {goals.TIMER_TOLERANCE:.0%} from {goals.LEAST_TIMED_US} us",
        goals.score_timer,
    ),
    "bandwidth": (f"at least {goals.LEAST_BANDWIDTH_SHARE:.0%} of a copy's", goals.score_bandwidth),
    "speed": (
        f"mean {goals.LEAST_MEAN_SPEEDUP}x PyTorch's, none {goals.MOST_SLOWDOWN - 1:.0%} slower",
        goals.score_speed,
    ),
}


def report(measured: Mapping[str, Sequence[Ratio]], folder: Path) -> None:
    """`measured` has the ratios of each goal that was asked for."""
    ratios = [_described(goal, each) for goal, own in measured.items() for each in own]
    scores = [row for goal, own in measured.items() for row in _scores(goal, own)]
    for name, rows in (("ratios.csv", ratios), ("goals.csv", scores)):
        pd.DataFrame(rows).to_csv(folder / name, index=False, float_format="%.6g")
    print_table(list(scores[0]), [list(row.values()) for row in scores])
    for flag, count in Counter(f for row in ratios for f in row["flags"].split(";") if f).items():
        print(f"Cases flagged {flag}: {count}")
    print(f"Every ratio is in {folder / 'ratios.csv'}")


def _scores(goal: str, ratios: Sequence[Ratio]) -> Iterator[Row]:
    """The goal of speed is followed by its parts, which have figures but no verdicts."""

    def row(name: str, wanted: str, score: Score) -> Row:
        verdict = {"verdict": wanted and score.verdict}
        return {"goal": name, "wanted": wanted, "measured": score.figure} | score.counts | verdict

    wanted, scored = GOALS[goal]
    yield row(goal, wanted, scored(ratios))
    for part in dict.fromkeys(map(_part_of, ratios)) if goal == "speed" else ():
        yield row(f"speed in {part}", "", scored([r for r in ratios if _part_of(r) == part]))


def _part_of(ratio: Ratio) -> str:
    return f"{ratio.case.mode} {ratio.case.precision} {ratio.case.layout}"


def _described(goal: str, ratio: Ratio) -> Row:
    case = ratio.case
    axes = {"mode": case.mode, "precision": case.precision, "layout": case.layout}
    row: Row = {"goal": goal, "case": case.id, "params": str(case.layer), **axes}
    return row | {"peer_over_ours": ratio.speedup} | vars(ratio) | {"case": case.id}
