"""The three goals: each case's ratio, and the verdicts on them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean
from typing import Self

from benchmarks.peers.races import PEER
from layermark.analysis.table import Row
from layermark.core.case import Case
from layermark.store.records import write_atomically

LEAST_MEAN_SPEEDUP, MOST_SLOWDOWN = 1.05, 1.03
TIMER_TOLERANCE, LEAST_TIMED_US = 0.03, 20
LEAST_BANDWIDTH_SHARE = 0.9
UNREACHED = "not reached"


@dataclass(frozen=True)
class Ratio:
    """One case, by us and by the goal's peer."""

    case: Case
    backend: str = ""
    implementation: str = ""
    failure: str = ""  # why we have no time, which misses the goal
    gap: str = ""  # why there is no ratio through no fault of ours
    ours_us: float | None = None
    peer_us: float | None = None
    flags: str = ""

    def timed(self, ours_us: float, peer_us: float) -> Self:
        return replace(self, failure="", ours_us=ours_us, peer_us=peer_us)

    @property
    def speedup(self) -> float | None:
        """The peer's time over ours."""
        return self.peer_us / self.ours_us if self.peer_us and self.ours_us else None


def save_ratios(ratios: Sequence[Ratio], file: Path) -> None:
    fields = {each.case.id: {k: v for k, v in vars(each).items() if k != "case"} for each in ratios}
    write_atomically(file, json.dumps(fields))


def load_ratios(cases: Sequence[Case], file: Path) -> list[Ratio]:
    saved = json.loads(file.read_text()) if file.exists() else {}
    return [Ratio(case, **saved.get(case.id, {"gap": UNREACHED})) for case in cases]


def speed_ratio(case: Case, rows: Sequence[Row]) -> Ratio:
    """The first round picks our faster backend, and only the later ones score it.

    A lucky round then cannot favour us.
    """
    ratio, ours, peer = _sides(case, rows)
    if not ours:
        return ratio
    if not peer or peer["status"] != "ok":
        cause = f"PyTorch is {peer['status']}: {peer['reason']}" if peer else UNREACHED
        return replace(ratio, gap=cause)
    times = [_rounds_us(row, is_paired=_took_turns(ours, peer))[1:] for row in (ours, peer)]
    if not (rounds := min(map(len, times))):
        return replace(ratio, gap=UNREACHED)
    flags = [ratio.flags, *(f"peer_{flag}" for flag in peer["flags"].split(";") if flag)]
    ratio = replace(ratio, flags=";".join(filter(None, flags)))
    return ratio.timed(*(geometric_mean(each[:rounds]) for each in times))


def copy_gb_per_s(rows: Sequence[Row]) -> float | None:
    """The best copy by either side. PyTorch's forward activations count as copies by a kernel."""
    copies = (
        row
        for row in rows
        if row["layer"] == "bypass" or (row["backend"], row["mode"]) == (PEER, "forward")
    )
    return max((row["gb_per_s"] for row in copies if row["status"] == "ok"), default=None)


def bandwidth_ratio(case: Case, rows: Sequence[Row]) -> Ratio:
    """The peer's time is what the case's bytes would take at the best copy's bandwidth."""
    (ratio, ours, _), copy = _sides(case, rows), copy_gb_per_s(rows)
    if not ours:
        return ratio
    if not copy:
        return replace(ratio, gap="no copy was timed")
    return ratio.timed(ours["median_us"], case.least_bytes / copy / 1e3)


def _sides(case: Case, rows: Sequence[Row]) -> tuple[Ratio, Row | None, Row | None]:
    """The ratio so far, the row of our faster backend, and PyTorch's row."""
    own = [row for row in rows if row["case"] == case.id and row["backend"] != PEER]
    peer = next((row for row in rows if (row["case"], row["backend"]) == (case.id, PEER)), None)
    if not own:
        return Ratio(case, gap=UNREACHED), None, peer
    if not (timed := [row for row in own if row["status"] == "ok"]):
        reasons = (f"{row['backend']} is {row['status']}: {row['reason']}" for row in own)
        return Ratio(case, failure="; ".join(reasons)), None, peer
    best = min(timed, key=lambda row: _rounds_us(row, is_paired=_took_turns(*timed))[0])
    return Ratio(case, best["backend"], best["implementation"], flags=best["flags"]), best, peer


def _took_turns(*rows: Row) -> bool:
    """In every one of their rounds."""
    counts = ((len(list(filter(None, r["paired_us"].split(";")))), r["rounds"]) for r in rows)
    return all(paired == rounds for paired, rounds in counts)


def _rounds_us(row: Row, *, is_paired: bool) -> list[float]:
    return list(map(float, row["paired_us" if is_paired else "round_medians_us"].split(";")))


@dataclass(frozen=True)
class Score:
    ratios: Sequence[Ratio]
    figure: str = ""
    holds: bool = True  # of the cases that have a ratio

    @property
    def counts(self) -> dict[str, int]:
        return {
            "cases": len(_speedups(self.ratios)),
            "failed": sum(bool(each.failure) for each in self.ratios),
            "without_peer": sum(each.gap not in ("", UNREACHED) for each in self.ratios),
            "unreached": sum(each.gap == UNREACHED for each in self.ratios),
        }

    @property
    def verdict(self) -> str:
        if self.counts["failed"] or not self.holds:
            return "missed"
        return "met" if 0 < self.counts["cases"] == len(self.ratios) else "incomplete"


def _speedups(ratios: Sequence[Ratio]) -> list[float]:
    return [each.speedup for each in ratios if each.speedup]


def score_speed(ratios: Sequence[Ratio]) -> Score:
    if not (known := _speedups(ratios)):
        return Score(ratios)
    mean, slower = geometric_mean(known), sum(each < 1 / MOST_SLOWDOWN for each in known)
    figure = f"mean {mean:.3f}x, worst {min(known):.3f}x, {slower} too slow"
    return Score(ratios, figure, mean >= LEAST_MEAN_SPEEDUP and not slower)


def score_timer(ratios: Sequence[Ratio]) -> Score:
    # By the peer's reading, so that ours cannot excuse a kernel by timing it short.
    counted = [each for each in ratios if each.peer_us is None or each.peer_us >= LEAST_TIMED_US]
    if not (readings := [1 / each for each in _speedups(counted)]):
        return Score(counted)
    apart = sum(abs(each - 1) > TIMER_TOLERANCE for each in readings)
    worst = max((each - 1 for each in readings), key=abs)
    figure = f"mean {geometric_mean(readings) - 1:+.1%}, worst {worst:+.1%}, {apart} too far"
    return Score(counted, figure, not apart)


def score_bandwidth(ratios: Sequence[Ratio]) -> Score:
    if not (shares := _speedups(ratios)):
        return Score(ratios)
    copy = next(each.case.least_bytes / each.peer_us / 1e3 for each in ratios if each.peer_us)
    below = sum(share < LEAST_BANDWIDTH_SHARE for share in shares)
    return Score(ratios, f"worst {min(shares):.1%} of {copy:.0f} GB/s, {below} too slow", not below)
