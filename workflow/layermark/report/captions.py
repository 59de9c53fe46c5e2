"""What a caption must say for its numbers to be trusted."""

from collections import Counter
from collections.abc import Sequence

from layermark.analysis.breakdown import Breakdown
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import distinct, grouped, timed
from layermark.analysis.summary import describe_stack, flags_of, tally
from layermark.analysis.table import Row
from layermark.report.numbers import counted, format_time

# These change what a time means. The interval already shows what `noisy` says.
_TELLING_FLAGS = ("throttled", "contended", "oversubscribed", "launch_bound", "no_rng", "reorders")
_MOST_OMISSIONS = 3


def conditions(result_set: ResultSet, rows: Sequence[Row]) -> str:
    rows = timed({id(row): row for row in rows}.values())
    values = {
        column: " or ".join(str(value) for value in distinct(rows, column) if value)
        for column in ("precision", "layout", "cache", "threads")
    }
    setting = ", ".join(f"{column} {value}" for column, value in values.items() if value)
    if (algorithms := distinct(rows, "algorithm")) != ["fastest"]:
        setting += f", algorithm {' or '.join(algorithms)}"
    flags = tally(flag for flag in flags_of(rows) if flag in _TELLING_FLAGS)
    flagged = f" Of {counted(len(rows), 'time')}, flagged: {flags}." if flags else ""
    pairings = Counter(row["pairing"] for row in rows if row["paired_us"])
    some = "The" if pairings.total() == len(rows) else "Some"
    turns = f" {some} contenders took turns, so their speed-ups come from each round's ratio."
    turns *= any(count > 1 for count in pairings.values())
    return f"{_estimator(rows)}{turns}{flagged} Run with {setting}: {_machines(result_set, rows)}."


def _estimator(rows: Sequence[Row]) -> str:
    fewest, most = (extreme(distinct(rows, "rounds")) for extreme in (min, max))
    if most == 1:
        return "Times are verified, and are medians of one round, which gives no interval."
    rounds = f"{fewest} to {most}" if fewest < most else most
    return f"Times are verified, and are medians of {rounds} rounds' medians; intervals are 95%."


def _machines(result_set: ResultSet, rows: Sequence[Row]) -> str:
    machines = []
    for (folder, contender, _), (row, *_) in grouped(
        rows, "results", "contender", "device"
    ).items():
        stack = result_set.stack_of(row)
        machine = f"{contender} on {describe_stack(stack) if stack else row['device_name']}"
        machines.append(f"{folder} is {machine}" if len(result_set.folders) > 1 else machine)
    return "; ".join(machines)


def left_out(shown: int, total: int, what: str) -> str:
    return f" Shown: {shown:,} of {total:,} {what}." if shown < total else ""


def coverage(rows: Sequence[Row], every: Sequence[Row]) -> str:
    """Which layers and setups of `every` row are shown."""
    layers, setups = ((len(distinct(rows, c)), len(distinct(every, c))) for c in ("label", "setup"))
    return left_out(*layers, "layers, the slowest") + left_out(*setups, "setups") + aliases(rows)


def aliases(rows: Sequence[Row]) -> str:
    return " A +n counts further layers of the same shape." * any(" +" in r["label"] for r in rows)


def omissions(shown: Sequence[Breakdown]) -> str:
    """What the sums leave out, for the start of a caption. The figure's CSV has it for each sum."""
    partial = [each for each in shown if each.incomplete]
    firsts = {(e.workload, e.incomplete): e for e in reversed(partial)}
    listed = [each for each in partial if firsts[each.workload, each.incomplete] is each]
    if len(listed) == 1 and len(partial) == len(shown):
        return f"{partial[0].incomplete} "
    named = (f"{e.incomplete[:-1]} in {e}. " for e in listed[:_MOST_OMISSIONS])
    return "".join(named) + "A sum that ends in + ? leaves out some work. " * bool(partial)


def caveats(shown: Sequence[Breakdown]) -> str:
    """For each workload, those of the sum that reference kernels weigh on most.

    Every setup that took layers in a wider precision says so. `conditions` tells of the cache.
    """
    ascending = sorted(shown, key=lambda each: each.flagged_share("reference_kernel"))
    worst = {each.workload: each for each in ascending}.values()
    widened = {(each.workload, each.setup): each for each in shown if each.widening}.values()
    said = {str(e): [c for c in e.caveats() if c != e.cooling] for e in (*worst, *widened)}
    return "".join(f" In {name}: {' '.join(found)}" for name, found in said.items() if found)


def sum_note(total_us: float, *, is_partial: bool) -> str:
    """The text beside a bar."""
    return f"incomplete: {format_time(total_us)} + ?" if is_partial else format_time(total_us)


def roof_remarks(roofs: Roofs, rows: Sequence[Row]) -> str:
    """Why any of these rows is above its roof, and what speaks against the ceilings."""
    reasons = Counter(filter(None, map(roofs.why_above, rows)))
    above = (f"{counted(n, 'case')} above the roof: {why}." for why, n in reasons.items())
    return "".join(f" {sentence}" for sentence in (*above, *roofs.doubts()))


def is_untuned(row: Row | None) -> bool:
    """Such a time says little about the hardware, and must not pass for a tuned one."""
    return bool(row and "reference_kernel" in row["flags"])


def marks(statuses: Sequence[str], *, hollow: bool) -> str:
    """`statuses` are those of the points that have no value."""
    crosses = f" A cross marks a case without a time ({tally(statuses)})." if statuses else ""
    return crosses + " A hollow point is an untuned reference kernel." * hollow
