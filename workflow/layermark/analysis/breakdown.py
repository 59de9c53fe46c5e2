"""A workload's time: each layer's, times how often the workload runs it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

from layermark.analysis.estimate import pooled
from layermark.analysis.labels import TUNING, Setups
from layermark.analysis.omissions import describe_omissions
from layermark.analysis.result_set import RUN, ResultSet
from layermark.analysis.rows import distinct, fastest, grouped, key_of
from layermark.analysis.summary import flags_of
from layermark.analysis.table import Row, round_medians
from layermark.analysis.usage import SWEPT, generation_in, skipped_in
from layermark.analysis.widening import wider_cases
from layermark.workloads.workload import Generation

_PLACE = tuple(column for column in RUN if column not in ("case", *TUNING))
_TELLING_SHARE = 0.1  # of a sum, from which the sum mentions rows with one of these flags
_CAVEATS = {
    "reference_kernel": "is in untuned reference kernels, so it understates the hardware",
    "contended": "was timed while other processes competed",
}


class Part(NamedTuple):
    name: str
    calls: int
    row: Row
    lacked: str = ""  # the precision that was asked for, if the row is in a wider one
    is_cooled: bool = False  # it is cold because the workload's weights exceed the cache

    @property
    def time_us(self) -> float:
        return float(self.calls * (self.row["median_us"] or 0))


@dataclass(frozen=True)
class Breakdown:
    """The sum of one workload in one setup. Show `incomplete` ahead of `total_us`."""

    workload: str
    step: str  # inference, training, or the passes that were run
    setup: str
    batch_size: int | None  # None if its layers state different ones
    parts: Sequence[Part]
    wholes: Sequence[Part] = ()  # the same passes, if all were also timed as one network
    skipped: Counter[str] = field(default_factory=Counter)  # work that was not read, by type
    absent: Sequence[Row] = ()  # the uses whose rows were filtered out, or deleted
    note: str = ""  # on how the source was read, such as a dimension that was ignored
    generation: Generation | None = None
    resident_bytes: int = 0  # what it reads of its weights, and of cached keys and values

    @property
    def rows(self) -> list[Row]:
        return [part.row for part in self.parts]

    @property
    def gaps(self) -> list[str]:
        """The status of each part that is not in the sum."""
        untimed = [row["status"] for row in self.rows if not row["median_us"]]
        return untimed + ["absent"] * len(self.absent)

    @property
    def total_us(self) -> float:
        return sum(part.time_us for part in self.parts)

    @cached_property
    def _untimed(self) -> list[Row]:
        return [*(_as_use(part) for part in self.parts if not part.time_us), *self.absent]

    @cached_property
    def incomplete(self) -> str:
        """The sentence that says what the sum leaves out. It is empty if the sum is whole."""
        every = _layers_by_kind([*map(_as_use, self.parts), *self.absent])
        reasons = [*dict.fromkeys(self.gaps), *["skipped in reading"] * bool(self.skipped)]
        timed = {(part.row["layer"], part.name) for part in self.parts if part.time_us}
        is_by_pass = any((_kind_and_mode(use)[0], use["name"]) in timed for use in self._untimed)
        why = "; ".join([", ".join(reasons), *["some lack only one of their passes"] * is_by_pass])
        missing = _layers_by_kind(self._untimed) + self.skipped
        return describe_omissions(missing, every + self.skipped, why=f" ({why})")

    def is_comparable(self, other: "Breakdown") -> bool:
        """Whether both sums leave out the same work, so that neither is the fuller one."""
        mine, theirs = (
            Counter((use["name"], use["count"], _kind_and_mode(use)) for use in each._untimed)
            for each in (self, other)
        )
        return mine == theirs and self.skipped == other.skipped

    def flagged_share(self, flag: str) -> float:
        return sum(p.time_us for p in self.parts if flag in flags_of([p.row])) / self.total_us

    @property
    def widening(self) -> str:
        """The sentence on the layers that are in a wider precision than the sum's, if any are."""
        if not (parts := [part for part in self.parts if part.lacked and part.time_us]):
            return ""
        kinds = ", ".join(distinct((part.row for part in parts), "layer"))
        wider = " or ".join(distinct((part.row for part in parts), "precision"))
        lacked = " or ".join(dict.fromkeys(part.lacked for part in parts))
        return f"{self._share(parts)} of the sum is in {wider}, for lack of {lacked}: {kinds}."

    @property
    def cooling(self) -> str:
        if not (parts := [part for part in self.parts if part.is_cooled and part.time_us]):
            return ""
        return f"The weights exceed the cache, so {self._share(parts)} of the sum was timed cold."

    def _share(self, parts: Sequence[Part]) -> str:
        share = sum(part.time_us for part in parts) / self.total_us
        return f"{share:.0%}" if share >= 0.01 else "less than 1%"

    def caveats(self, said: Iterable[str] = ()) -> list[str]:
        """What else a reader of the sum must know, apart from the flags in `said`."""
        shares = {flag: self.flagged_share(flag) for flag in _CAVEATS if flag not in said}
        return [*filter(None, (self.note, self.widening, self.cooling))] + [
            f"{share:.0%} of the sum {_CAVEATS[flag]}."
            for flag, share in shares.items()
            if share >= _TELLING_SHARE
        ]

    @property
    def columns(self) -> Row:
        names = ("workload", "step", "setup", "batch_size", "incomplete", "widening")
        return {name: getattr(self, name) for name in names} | {
            "untimed": len(self.gaps),
            "reference_kernel_share": self.flagged_share("reference_kernel"),
        }

    def by_kind(self) -> dict[str, float]:
        """The largest first."""
        totals: dict[str, float] = {}
        for part in self.parts:
            totals[part.row["layer"]] = totals.get(part.row["layer"], 0) + part.time_us
        return dict(sorted(totals.items(), key=lambda total: -total[1]))

    def __str__(self) -> str:
        batch = f" at batch size {self.batch_size}" if self.batch_size else ""
        return f"{self.workload}, {self.step}{batch}, on {self.setup}"


def _as_use(part: Part) -> Row:
    return {"name": part.name, "count": part.calls, "case": part.row["case"]}


def _kind_and_mode(use: Row) -> tuple[str, str]:
    """From the case's id, since a use may have no row: `softmax-8x10x1x1-forward-f32-...`."""
    kind, _, rest = use["case"].partition("-")
    return kind, rest.partition("-")[2].partition("-")[0]


def _layers_by_kind(uses: Iterable[Row]) -> Counter[str]:
    """A layer runs once in each pass, so each type counts the calls of its commonest pass."""
    calls: Counter[tuple[str, str]] = Counter()
    for use in uses:
        calls[_kind_and_mode(use)] += use["count"]
    return Counter({kind: count for (kind, _), count in reversed(calls.most_common())})


def summed_rounds(parts: Sequence[Part]) -> list[float]:
    """Of those that have a time."""
    timed = (part for part in parts if part.time_us)
    return pooled([[part.calls * t for t in round_medians(part.row)] for part in timed], sum)


@lru_cache(1)
def breakdowns(result_set: ResultSet) -> list[Breakdown]:
    """One for each workload, way of running it, batch size and step."""
    uses = [
        use
        | {"row": row, "median_us": row and row["median_us"]}
        | ({"cache": "hot"} if use["is_cooled"] else {})  # one sum has it and its hot neighbours
        for use in result_set.usage
        for row in [_row_of(use, result_set)]
    ]
    return [
        breakdown
        for own in grouped(uses, "workload", *_PLACE).values()
        for breakdown in _by_sweep(own, result_set)
        if breakdown.total_us
    ]


def _row_of(use: Row, result_set: ResultSet) -> Row | None:
    """Its own row or, if its layer lacks that precision, the row in the next wider one."""
    own = result_set.runs.get(key_of(use, *RUN))
    for case in wider_cases(own) if own and use["count"] else ():
        row = result_set.runs.get(key_of(use | {"case": case}, *RUN))
        if own and row and row["status"] != "unsupported":
            return row | {"lacked": own["precision"]}
    return own


def at_largest_batch(every: Sequence[Breakdown]) -> list[Breakdown]:
    ascending = sorted(every, key=lambda each: each.batch_size or 0)
    return list({(each.workload, each.step, each.setup): each for each in ascending}.values())


def _by_sweep(uses: Sequence[Row], result_set: ResultSet) -> Iterator[Breakdown]:
    """A layer that states its own batch size, precision or layout is in every sweep's point."""
    axes = [list(filter(None, distinct(uses, column))) or [None] for column in SWEPT]
    for point in (dict(zip(SWEPT, values, strict=True)) for values in product(*axes)):
        own = [use for use in uses if all((use[c] or v) == v for c, v in point.items())]
        best = fastest(own, "case", "name").values()  # of several algorithms
        for is_inference in (True, False):
            step = [use for use in best if ("-inference-" in use["case"]) == is_inference]
            if any(use["count"] and use["row"] for use in step):
                yield _breakdown(step, point, result_set.setups)


def _breakdown(uses: Sequence[Row], point: Row, setups: Setups) -> Breakdown:
    present = [use for use in uses if use["row"]]
    parts = [
        Part(use["name"], use["count"], row, row.get("lacked", ""), bool(use["is_cooled"]))
        for use in present
        if use["count"] and (row := use["row"])
    ]
    wholes = [Part(use["name"], 1, use["row"]) for use in present if not use["count"]]
    is_same_work = math.isclose(_flops(wholes), _flops(parts), rel_tol=1e-4)
    rows = [part.row for part in parts]
    swept = {column: value for column, value in point.items() if value}
    mixed = [c for c in ("precision", "layout") if c not in swept and len(distinct(rows, c)) > 1]
    mixed += ["cache"] * any(part.is_cooled for part in parts)
    batch, *others = distinct(rows, "n")
    return Breakdown(
        uses[0]["workload"],
        _step(distinct(rows, "mode")),
        setups.of(rows[0] | swept, without=(*TUNING, *mixed)) + _weights(rows[0], point),
        point["batch_size"] or (None if others else batch),
        parts,
        wholes if is_same_work and all(whole.time_us for whole in wholes) else (),
        skipped_in(uses[0]),
        [use for use in uses if use["count"] and not use["row"]],
        uses[0]["note"],
        generation_in(uses[0]),
        sum(use["count"] * (use["resident_bytes"] or 0) for use in uses),
    )


def _weights(row: Row, point: Row) -> str:
    """The end of a sum's setup. A contender such as "onednn weights=int4" says it already."""
    is_unsaid = point["weights"] and " weights=" not in row["contender"]
    return f" weights={point['weights']}" if is_unsaid else ""


def _flops(parts: Sequence[Part]) -> int:
    return sum(part.calls * part.row["flops"] for part in parts)


def _step(modes: Sequence[str]) -> str:
    is_whole = "forward" in modes and "backward_data" in modes and "backward_weights" in modes
    return "training" if is_whole else " and ".join(modes).replace("_", " ")
