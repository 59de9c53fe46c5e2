"""Two sets of results, case by case: what is faster or slower, and what changed with it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from layermark.analysis.folder import Results
from layermark.analysis.hints import hints
from layermark.analysis.matching import Pair, matched
from layermark.analysis.rows import fastest, grouped, key_of, with_kernel
from layermark.analysis.speedup import TOLERANCE, Speedup, Verdict
from layermark.analysis.summary import flags_of, tally
from layermark.analysis.table import COLUMNS, OPTIONS, RUN_COLUMNS, Row, joined, rounded
from layermark.analysis.trust import is_busy
from layermark.core.result import STEP_SEPARATOR, Status
from layermark.core.values import spell
from layermark.store.records import Record

_DESCRIBING = ("case", "name", "layer", "params", "mode", "backend", "precision", "layout", "n")
COMPARISON_COLUMNS = {
    **{name: COLUMNS[name] for name in (*_DESCRIBING, *OPTIONS)},
    **{"speedup": float, "speedup_low": float, "speedup_high": float, "verdict": str},
    **{"old_us": float, "new_us": float, "old_status": str, "new_status": str, "changes": str},
    **{"is_lost": bool, "contender": str},
}

_CLOCKS = ("sm_clock_mhz", "memory_clock_mhz")
_CLOCK_TOLERANCE = 0.02
_CAUSES = (
    "backend",
    "precision",
    "layout",
    *OPTIONS,
    "implementation",
    "workspace_bytes",
    "throttle_reasons",
)
_OF_DEVICE = ("model", "cores", "governor", "driver", "power_limit_w")
_SYMPTOMS = {"noisy", "launch_bound"}


@dataclass(frozen=True)
class Comparison:
    old: Results
    new: Results
    tolerance: float = TOLERANCE
    match: Callable[[Iterable[Row], Iterable[Row]], list[Pair]] = matched

    @cached_property
    def pairs(self) -> list[Pair]:
        """Of the rows of `algorithm: all`, the fastest stands for the run."""
        return self.match(*(fastest(s.rows, *RUN_COLUMNS).values() for s in (self.old, self.new)))

    @cached_property
    def _pairs_of_kernels(self) -> list[Pair]:
        """Where one backend has listed them all on both sides."""
        old, new = (grouped(side.rows, *RUN_COLUMNS) for side in (self.old, self.new))
        return [
            pair
            for a, b in self.pairs
            if a
            and b
            and a["backend"] == b["backend"]
            and a["algorithm"] == b["algorithm"] == "all"
            for kernels in [(old[key_of(a, *RUN_COLUMNS)], new[key_of(b, *RUN_COLUMNS)])]
            if max(map(len, kernels)) > 1
            for pair in matched(*(map(with_kernel, rows) for rows in kernels))
        ]

    @cached_property
    def rows(self) -> list[Row]:
        return list(map(self._row, self.pairs + self._pairs_of_kernels))

    @property
    def regressions(self) -> list[Row]:
        return [row for row in self.rows if row["verdict"] == Verdict.SLOWER or row["is_lost"]]

    @property
    def by_urgency(self) -> list[Row]:
        def urgency(row: Row) -> tuple[int, float]:
            rank = -1 if row["is_lost"] else list(Verdict).index(row["verdict"])
            return rank, -abs(math.log(row["speedup"] or 1))

        return sorted(self.rows, key=urgency)

    @cached_property
    def shared_changes(self) -> list[str]:
        """Those of every case that both sides ran."""
        each = [self.changes(pair) for pair in self.pairs if pair.old and pair.new]
        return [change for change in each[0] if all(change in own for own in each)] if each else []

    def notes_on(self, row: Row) -> str:
        """What sets this row apart from the others."""
        own = [c for c in row["changes"].split("; ") if c and c not in self.shared_changes]
        if row["verdict"] == Verdict.MISSING:
            return f"{row['old_status'] or 'absent'} -> {row['new_status'] or 'absent'}"
        return "; ".join(own)

    def count_of_verdicts(self) -> str:
        verdicts = tally(row["verdict"] for row in self.rows)
        return f"Verdicts, at a tolerance of {spell(self.tolerance)}%: {verdicts}."

    def summary(self) -> list[str]:
        lines = [self.count_of_verdicts()]
        if lost := sum(row["is_lost"] for row in self.rows):
            lines.append(f"{lost:,} of the missing had a time before, and now fail.")
        if shared := [both for pair in self.pairs if (both := pair.times)]:
            cases = f"{len(shared):,} shared case{'s' * (len(shared) > 1)}"
            lines.append(f"Geometric mean of the speed-up over {cases}: {Speedup.mean_of(shared)}.")
        if self.shared_changes:
            lines.append(f"Changed throughout: {'; '.join(self.shared_changes)}.")
        speedups = (pair.speedup for pair in self.pairs + self._pairs_of_kernels)
        if single := sum(each.low is None for each in speedups if each):
            lines.append(f"{single:,} cannot be judged, having one round on a side: use 4 or more.")
        if any(is_busy(side.rows) for side in (self.old, self.new)):
            return [
                *lines,
                "The machine was too busy for these times. Measure again when it is idle.",
            ]
        return [*lines, *hints(self.pairs + self._pairs_of_kernels, self.tolerance)]

    def changes(self, pair: Pair) -> list[str]:
        old, new = pair
        if not (old and new):
            return []
        has_stacks = self.old.stacks and self.new.stacks  # a table alone names no libraries
        before = _setting(old, self.old.stack_of(old) if has_stacks else None)
        after = _setting(new, self.new.stack_of(new) if has_stacks else None)
        clocks = {name for name in _CLOCKS if _is_same_clock(old[name], new[name])}
        names = list(before | after)
        if old["backend"] != new["backend"]:  # a library that only one of them has is no news
            stacks = filter(None, (self.old.stack_of(old), self.new.stack_of(new)))
            libraries = {name for stack in stacks for name in stack["libraries"]}
            names = [n for n in names if n not in libraries or (n in before and n in after)]
        return [
            _change(name, before.get(name), after.get(name))
            for name in names
            if before.get(name) != after.get(name) and name not in clocks
        ]

    def _row(self, pair: Pair) -> Row:
        row = {name: pair.row[name] for name in (*_DESCRIBING, *OPTIONS, "contender")}
        for name, side in (("old", pair.old), ("new", pair.new)):
            row[f"{name}_us"] = side and side["median_us"]
            row[f"{name}_status"] = side["status"] if side else ""
        verdict = pair.verdict(self.tolerance)
        changes = "; ".join(change.replace(";", ",") for change in self.changes(pair))
        return (
            row
            | speedup_columns(pair.speedup)
            | {"verdict": verdict.value, "changes": changes, "is_lost": _is_lost(pair)}
        )


def speedup_columns(speedup: Speedup | None) -> Row:
    values = (speedup.ratio, speedup.low, speedup.high) if speedup else (None,) * 3
    if speedup and not speedup.has_informative_interval:
        values = (speedup.ratio, None, None)
    names = ("speedup", "speedup_low", "speedup_high")
    return {name: rounded(value, 6) for name, value in zip(names, values, strict=True)}


def _is_lost(pair: Pair) -> bool:
    """Another backend may lack a case, but one that had it must keep it."""
    old, new = pair
    if not (old and new) or old["status"] != "ok" or new["status"] == "ok":
        return False
    return Status(new["status"]).is_failure or old["backend"] == new["backend"]


def _setting(row: Row, stack: Record | None) -> dict[str, object]:
    """Whatever is recorded that could change a time."""
    flags = joined(flag for flag in flags_of([row]) if flag not in _SYMPTOMS)
    own = {name: row[name] for name in ("device_name", *_CAUSES, *_CLOCKS)} | {"flags": flags}
    return {name: value for name, value in (*_machine(stack), *own.items()) if value != ""}


def _machine(stack: Record | None) -> Iterator[tuple[str, object]]:
    if stack:
        yield from ((name, library["version"]) for name, library in stack["libraries"].items())
        device = stack["device"] | stack["device"].get("nvml", {})
        yield from ((name, device.get(name)) for name in _OF_DEVICE)
        yield from stack["variables"].items()


def _is_same_clock(old: float | None, new: float | None) -> bool:
    return not (old and new) or math.isclose(old, new, rel_tol=_CLOCK_TOLERANCE)


def _change(name: str, *values: object) -> str:
    old, new = ("none" if value is None else spell(value) for value in values)
    if STEP_SEPARATOR in old:  # a network's kernels, which its layers' rows name
        steps = list(zip(old.split(STEP_SEPARATOR), new.split(STEP_SEPARATOR), strict=False))
        return f"{name} of {sum(a != b for a, b in steps)} of its {len(steps)} steps"
    return f"{name} {old} -> {new}"
