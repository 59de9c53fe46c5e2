"""Words for flags, machines, ceilings and failures, which the terminal and the page share."""

from collections import Counter
from collections.abc import Iterable

from layermark.analysis.table import Row
from layermark.backends import FUNCTION
from layermark.store.records import Record

_MOST_LISTED = 5

FLAG_MEANINGS = {
    "noisy": "the 95% interval reaches more than 10% from the median",
    "contended": "other processes shared the card or the cores in over a quarter of the rounds",
    "launch_bound": "making the call is a large share of the time",
    "throttled": "the card lowered its clock; `throttle_reasons` says why",
    "no_graph": "the call could not be captured in a CUDA graph, so each sample is one launch",
    "reorders": "the time includes converting between layouts",
    "known_indices": "the rows or experts to use were worked out before the timed call",
    "rotated": "the cache was kept cold by cycling through copies of the layer's buffers",
    "widened": "the layer lacks the precision that was asked for, so sums use this wider one",
    "fp8_data": "the kernel rounds its data to fp8 too, which costs a real model accuracy",
    "reference_kernel": "the library fell back on a slow, untuned kernel",
    "faster_was_wrong": "a faster algorithm failed verification; the reason names it",
    "another_failed": "another algorithm raised an error; `algorithm: all` shows which",
    "memory_limited": "the search left out an algorithm whose workspace did not fit in memory",
    "measured_apart": "the contenders did not fit in memory together, so they did not take turns",
    "no_rng": "the dropout mask was given, so drawing random numbers is not timed",
    "no_running_statistics": "the library does not update the running mean and variance",
    "fresh_inputs": "the kernel was faster on inputs that it had seen, so each call got new ones",
    "oversubscribed": "there were more threads than cores",
}
FLAG_REMEDIES = {
    "noisy": "use more rounds, or a quieter machine",
    "contended": "measure again on an idle machine",
    "launch_bound": "use a larger batch to see the kernel's own speed",
    "throttled": "check the card's cooling and power limit",
    "no_graph": "expect a short call to look slower than it is",
    "reorders": "if you named a layout, try `any`",
    "reference_kernel": "try another layout, precision or backend",
    "faster_was_wrong": "report it to the library's makers",
    "another_failed": "the time stands, but may not be the library's best",
    "memory_limited": "free the device's memory, or use a smaller batch",
    "measured_apart": "expect a wider interval on their speed-up",
    "no_rng": "expect a framework's dropout to take longer",
    "no_running_statistics": "expect a framework to do slightly more",
    "fresh_inputs": "look for a cache of answers, or for branches that the CPU learns",
    "oversubscribed": "ask for fewer threads",
}


def tally(words: Iterable[str]) -> str:
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def flags_of(rows: Iterable[Row]) -> list[str]:
    return [flag for row in rows for flag in row["flags"].split(";") if flag]


def notes_on(row: Row) -> list[str]:
    """What a table says beside a row's time."""
    notes = flags_of([row])
    if row["sum_of_parts_us"]:
        alone = "its layers alone" if row["layer"] == "network" else "unfused"
        notes.insert(0, f"{alone} {row['sum_of_parts_us']:,.1f} µs")
    if row["algorithm"] == "all" and row["status"] == "ok":
        notes.insert(0, f"workspace {row['workspace_bytes'] or 0:,} bytes")
        notes += [] if row["deterministic"] else ["not deterministic"]
    if row["backend"] == FUNCTION and row["status"] == "ok":
        notes.insert(0, _python_share(row))
    return [*notes, *filter(None, [row["reason"]])]


def _python_share(row: Row) -> str:
    """On a card, the call is queued ahead and is in no sample."""
    if row["launch_us"]:
        return f"Python call {row['launch_us']:,.1f} µs on the host"
    floor_us = row["floor_us"] or 0
    return f"Python call {floor_us:.2g} µs ({floor_us / row['median_us']:.1%})"


def describe_stack(stack: Record) -> str:
    versions = (f"{name} {library['version']}" for name, library in stack["libraries"].items())
    return f"{stack['device']['name']} ({', '.join(versions)})"


def peak_rate(ceiling: Row) -> float:
    """In TFLOP/s, or a copy's in GB/s. By the fastest sample, since noise only ever slows one."""
    work = ceiling["flops"] / 1e6 or ceiling["bytes"] / 1e3
    return float(work / (ceiling["min_us"] or ceiling["median_us"]))


def describe_ceiling(row: Row) -> str:
    threads = f", threads={row['threads']}" if row["threads"] else ""
    what = f"{row['contender']} on {row['device']}{threads}, {row['name']}"
    what += f" in {row['precision']}" if row["flops"] else ""
    if not row["median_us"]:
        return f"{what}: {row['status']}: {row['reason']}"
    busy = ", measured on a busy machine" * ("contended" in flags_of([row]))
    return f"{what}: {peak_rate(row):.4g} {'TFLOP/s' if row['flops'] else 'GB/s'}{busy}"


def failure_lines(failures: list[Row]) -> list[str]:
    absent = [row for row in failures if row["status"] == "unavailable"]
    lines = list(dict.fromkeys(f"{r['contender']} is unavailable: {r['reason']}" for r in absent))
    failed = [row for row in failures if row["status"] != "unavailable"]
    for row in failed[:_MOST_LISTED]:
        lines += [f"{row['status']}: {row['name']}: {row['reason']}", f"    {row['repro']}"]
    if len(failed) > _MOST_LISTED:
        lines.append(f"... and {len(failed) - _MOST_LISTED} more")
    return lines
