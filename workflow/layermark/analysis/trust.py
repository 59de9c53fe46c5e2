"""Whether a run can be trusted, as a plain yes or no with its reasons."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from layermark.analysis.breakdown import breakdowns
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import grouped, timed
from layermark.analysis.summary import flags_of, tally
from layermark.analysis.table import Row

# With more than this share of a folder's times under the flag, the run cannot be trusted.
_MOST_FLAGGED = {"contended": 0.1, "throttled": 0.1, "oversubscribed": 0.1, "noisy": 1 / 3}
_OBJECTIONS = {
    "contended": "The machine was too busy: other work held up {}. Measure again when it is idle.",
    "throttled": "The card lowered its clock during {}.",
    "oversubscribed": "There were more threads than cores for {}.",
    "noisy": "The rounds disagree by more than 10% for {}. Use more rounds or a quieter machine.",
}


class Trust(NamedTuple):
    objections: Sequence[str]  # each is enough for a no
    remarks: Sequence[str]
    is_busy: bool

    @property
    def is_trusted(self) -> bool:
        return not self.objections

    def __str__(self) -> str:
        answer = "Yes." if self.is_trusted else "No."
        return " ".join(["Can this run be trusted?", answer, *self.objections, *self.remarks])


def is_busy(rows: Sequence[Row]) -> bool:
    """Whether other work disturbed so many of one folder's rows that none supports advice."""
    return "contended" in _common_flags(timed(rows))


def trust_in(result_set: ResultSet) -> Trust:
    rows, good = result_set.rows, timed(result_set.rows)
    objections = [
        f"In {folder}: {objection}" if len(result_set.folders) > 1 else objection
        for (folder,), own in grouped(good, "results").items()
        for objection in _objections(own)
    ]
    if result_set.failures:
        objections.append(f"Failed: {tally(row['status'] for row in result_set.failures)}.")
    elif not good:
        objections.append("Nothing was timed.")
    of_all = f"{len(good):,} of {len(rows):,} row{'s' * (len(rows) != 1)}"
    remarks = [f"{of_all} passed verification and {'has' if len(good) == 1 else 'have'} a time."]
    if others := tally(row["status"] for row in rows if row["status"] != "ok"):
        remarks.append(f"Without a time: {others}.")
    if partial := dict.fromkeys(e.workload for e in breakdowns(result_set) if e.incomplete):
        remarks.append(f"The sum is incomplete for {', '.join(partial)}.")
    busy = any(is_busy(results.rows) for results in result_set.folders.values())
    return Trust(objections, remarks, busy)


def _common_flags(good: Sequence[Row]) -> dict[str, int]:
    counts = Counter(flags_of(good))
    return {f: counts[f] for f, share in _MOST_FLAGGED.items() if counts[f] > share * len(good)}


def _objections(good: Sequence[Row]) -> list[str]:
    flags = _common_flags(good)
    if "contended" in flags:
        flags.pop("noisy", None)  # the busy machine explains it
    which = "the only timed row" if len(good) == 1 else f"{{:,}} of the {len(good):,} timed rows"
    found = [_OBJECTIONS[flag].format(which.format(count)) for flag, count in flags.items()]
    if all(row["rounds"] == 1 for row in good):
        found.append("There was only one round, so nothing is known of the noise.")
    return found
