"""The table of goals, and the files that hold every figure behind it."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from benchmarks.peers import goals
from benchmarks.peers.outcome import Outcome
from layermark.analysis.table import Row, to_csv
from layermark.cli._terminal import print_table
from layermark.store.records import Record

_SPEED = f"mean {goals.LEAST_MEAN_SPEEDUP}x, none {goals.MOST_SLOWDOWN - 1:.0%} slower"
_TIMER = f"within {goals.TIMER_TOLERANCE:.0%} from {goals.LEAST_TIMED_US} us"
_BANDWIDTH = f"at least {goals.LEAST_BANDWIDTH_SHARE:.0%}"


def report(outcomes: Sequence[Outcome], machine: Record, folder: Path) -> None:
    copy = goals.copy_gb_per_s(outcomes)
    ratios, scores = [_ratios(each, copy) for each in outcomes], _scores(outcomes)
    (folder / "ratios.csv").write_text(to_csv(ratios, ratios[0]))
    (folder / "goals.csv").write_text(to_csv(scores, scores[0]))
    (folder / "machine.json").write_text(json.dumps(machine, indent=2) + "\n")
    print_table(list(scores[0]), [list(row.values()) for row in scores], range(3, 6))
    for name, why in machine.get("unavailable", {}).items():
        print(f"Measured without {name}: {why}")
    for flag, count in Counter(flag for each in outcomes for flag in each.flags).items():
        print(f"{count} flagged {flag}")
    print(f"Every ratio is in {folder / 'ratios.csv'}")


def _scores(outcomes: Sequence[Outcome]) -> list[Row]:
    """A part of the first goal has figures, but no verdict of its own."""
    parts: dict[str, list[Outcome]] = {}
    for each in outcomes:
        if each.is_convolution:
            case = each.case
            parts.setdefault(f"{case.mode} {case.precision} {case.layout}", []).append(each)
    scores = [
        ("1. PyTorch", _SPEED, goals.score_speed(outcomes)),
        *((f"   {name}", "", goals.score_speed(part)) for name, part in parts.items()),
        ("2. peer timer", _TIMER, goals.score_timer(outcomes)),
        ("3. copy bandwidth", _BANDWIDTH, goals.score_bandwidth(outcomes)),
    ]
    return [
        {"goal": name, "wanted": wanted, "measured": score.figure, "cases": len(score.ratios)}
        | {
            "failed": score.failed,
            "unreached": score.unreached,
            "verdict": wanted and score.verdict,
        }
        for name, wanted, score in scores
    ]


def _ratios(outcome: Outcome, copy: float | None) -> Row:
    case = outcome.case
    row: Row = {"case": case.id, "params": str(case.layer), "mode": case.mode}
    row |= {"precision": case.precision, "layout": case.layout}
    row |= {
        "speedup": goals.speedup(outcome),
        "timer_ratio": goals.timer_ratio(outcome),
        "bandwidth_share": goals.bandwidth_share(outcome, copy),
        "gb_per_s": goals.gb_per_s(outcome),
    }
    row |= {f.name: getattr(outcome, f.name) for f in fields(outcome) if f.name != "case"}
    row |= {"status": outcome.status or "unreached", "flags": ";".join(outcome.flags)}
    return {name: float(f"{v:.6g}") if isinstance(v, float) else v for name, v in row.items()}
