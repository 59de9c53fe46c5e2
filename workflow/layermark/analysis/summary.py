"""A few lines on how a run went."""

from collections import Counter
from collections.abc import Iterable

from layermark.analysis.folder import Results
from layermark.analysis.table import Row
from layermark.measure.records import Record

_MOST_LISTED = 5

FLAG_MEANINGS = {
    "noisy": "the 95% interval reaches more than 10% from the median",
    "contended": "other processes took the cores for over 5% of a round",
    "launch_bound": "making the call is a large share of the time",
    "reference_kernel": "the library fell back on a slow, untuned kernel",
    "faster_was_wrong": "a faster algorithm failed verification; the reason names it",
    "no_rng": "the dropout mask was given, so drawing random numbers is not timed",
    "no_running_statistics": "the library does not update the running mean and variance",
    "oversubscribed": "there were more threads than cores",
}


def tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def flags_of(rows: Iterable[Row]) -> list[str]:
    return [flag for row in rows for flag in row["flags"].split(";") if flag]


def describe_stack(stack: Record) -> str:
    versions = (f"{name} {library['version']}" for name, library in stack["libraries"].items())
    return f"{stack['device']['name']} ({', '.join(versions)})"


def summarise(results: Results) -> list[str]:
    rows = results.rows
    lines = [f"{stack['backend']} on {describe_stack(stack)}" for stack in results.stacks]
    lines.append(f"Rows: {tally(row['status'] for row in rows)}")
    if flags := flags_of(rows):
        lines.append(f"Flags: {tally(flags)}")
    return lines + failure_lines(results.failures)


def failure_lines(failures: list[Row]) -> list[str]:
    absent = [row for row in failures if row["status"] == "unavailable"]
    lines = list(dict.fromkeys(f"{r['backend']} is unavailable: {r['reason']}" for r in absent))
    failed = [row for row in failures if row["status"] != "unavailable"]
    for row in failed[:_MOST_LISTED]:
        lines += [f"{row['status']}: {row['name']}: {row['reason']}", f"    {row['repro']}"]
    if len(failed) > _MOST_LISTED:
        lines.append(f"... and {len(failed) - _MOST_LISTED} more")
    return lines
