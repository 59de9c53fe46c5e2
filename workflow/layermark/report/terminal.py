"""A run's summary in the terminal, for `bench`, `show` and the end of the workflow."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TextIO

from layermark.analysis.breakdown import Breakdown, Part, at_largest_batch, breakdowns
from layermark.analysis.generation import token_bounds
from layermark.analysis.labels import SETUP, first_of
from layermark.analysis.modules import modules_of
from layermark.analysis.result_set import RUN, ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import distinct, grouped, key_of, timed
from layermark.analysis.sheets import printable
from layermark.analysis.summary import (
    FLAG_MEANINGS,
    FLAG_REMEDIES,
    describe_stack,
    failure_lines,
    flags_of,
    notes_on,
    tally,
)
from layermark.analysis.table import Row
from layermark.analysis.trust import trust_in
from layermark.core.result import Status
from layermark.report.generation import generation_lines
from layermark.report.numbers import counted, format_time
from layermark.report.text_table import console_for, print_table

_MOST_ROWS = 10
_MOST_REASONS = 3
_MOST_SHARES = 6  # types or modules in one line
_MOST_WORKLOADS, _MOST_SUMS = 3, 6
_SHAPE = tuple("ncdhw")
_NUMBERS = ("n", "median µs", "95% interval", "TFLOP/s", "GB/s")


class Summary:
    """Prints whether the run can be trusted, its slowest layers, its sums, flags and failures."""

    def __init__(self, result_set: ResultSet, file: TextIO | None = None) -> None:
        self._results, self._file = result_set, file
        self._console = console_for(file)
        self._trust = trust_in(result_set)

    def print(self, most_rows: int | None = _MOST_ROWS, closing: Iterable[str] = ()) -> None:
        """List every row if there are at most `most_rows`, and everything if that is None.

        With 0, print no table. `closing` has the caller's last lines, such as where to look.
        """
        rows = self._results.rows
        machines = (
            f"{stack['contender']} on {describe_stack(stack)}."
            for results in self._results.folders.values()
            for stack in results.stacks
        )
        statuses = f"Rows: {tally(row['status'] for row in rows) or 'none'}."
        self._say(str(self._trust), " ".join([*dict.fromkeys(machines), statuses]))
        if most_rows is None or 0 < len(rows) <= most_rows:
            self._say("")
            self._print_rows(rows)
        elif most_rows:
            self._print_slowest()
            self._say(*_refusals(rows))
        workloads = list(_sums_by_workload(self._results).values())
        shown = workloads[:_MOST_WORKLOADS] if most_rows else workloads
        for sums in shown:
            self._print_workload(sums, most_rows)
        if hidden := len(workloads) - len(shown):
            self._say("", f"`--all` shows {counted(hidden, 'more workload')}.")
        if bounds := token_bounds(self._results):
            self._say("", *generation_lines(bounds))
        said = {each.note for sums in shown for each in sums}
        lines = [*self._flags(), *([] if self._trust.is_busy else Roofs(self._results).doubts())]
        lines += failure_lines(self._results.failures)
        lines += [line for line in closing if line not in said and line not in lines]
        self._say(*[""] * bool(lines), *lines)

    def _say(self, *lines: str) -> None:
        for line in lines:  # an indented line is a command, which must stay whole to be copied
            self._console.print(printable(line), soft_wrap=line.startswith("    "))

    def _print_slowest(self) -> None:
        """A workload's layers are left to its own table."""
        summed = {key_of(row, *RUN) for each in breakdowns(self._results) for row in each.rows}
        rows = [
            row for row in timed(self._results.runs.values()) if key_of(row, *RUN) not in summed
        ]
        descending = sorted(rows, key=lambda row: -row["median_us"])
        if slowest := [own[0] for own in grouped(descending, "label").values()][:_MOST_ROWS]:
            total = len(self._results.rows)
            which = "layers outside the sums" if summed else "layers"
            self._say("", f"The slowest {which}, each in its slowest case, of {total:,} rows:")
            self._print_rows(slowest)

    def _print_rows(self, rows: Sequence[Row]) -> None:
        """Of the columns that say what was run, only those that vary in the results."""
        every = self._results.rows
        axes = [name for name in ("mode", *SETUP, "n") if len(distinct(every, name)) > 1]
        if len(grouped(rows, "name", "n")) < len(grouped(rows, "name", "params")):
            axes.insert(0, "params")
        table = [
            {"name": first_of((row["name"] or row["layer"]).split(";"))}
            | {a: row[a] for a in axes}
            | _outcome(row)
            for row in rows
        ]
        self._print_table(table, _NUMBERS, ("GB/s", "TFLOP/s", "implementation"))

    def _print_table(
        self, rows: Sequence[Row], numeric: Sequence[str], optional: Sequence[str]
    ) -> None:
        headers = [header for header in rows[0] if any(row.get(header) for row in rows)]
        cells = ([row.get(header) for header in headers] for row in rows)
        positions = [at for at, header in enumerate(headers) if header in numeric]
        print_table(headers, cells, positions, optional, self._file)

    def _print_workload(self, sums: Sequence[Breakdown], most_rows: int | None) -> None:
        """One sum in full and a line for each other, or all in full if `most_rows` is None."""
        first = at_largest_batch(sums)[0]
        detailed = sums if most_rows is None else [first]
        for each in detailed:
            self._say("", f"Where the time goes in {each}:", *filter(None, [each.incomplete]))
            if most_rows != 0:
                ranked = _ranked_layers(each, _MOST_ROWS if most_rows else None)
                self._print_table(ranked, ("count", "time", "share"), ("keys", "input", "type"))
            what = "the layers that were timed" if each.incomplete else "the layers"
            self._say(f"By type: {_shares(each.by_kind(), each.total_us)}.")
            if len(modules := _by_module(each.parts)) > 1:
                self._say(f"By module: {_shares(modules, each.total_us)}.")
            total = f"Sum of {what}, each run alone: {format_time(each.total_us)}."
            self._say(" ".join([total, *self._caveats(each)]))
        others = [] if most_rows is None else [each for each in sums if each is not first]
        for each in others[: _MOST_SUMS if most_rows else None]:
            omitted = "Incomplete too." if each.incomplete == first.incomplete else each.incomplete
            total = f"{omitted} The timed layers take" if each.incomplete else "The sum is"
            caveats = [caveat for caveat in self._caveats(each) if caveat != first.note]
            self._say(" ".join([f"{each}: {total} {format_time(each.total_us)}.", *caveats]))
        if most_rows and len(others) > _MOST_SUMS:
            self._say(f"`--all` shows {counted(len(others) - _MOST_SUMS, 'more sum')}.")
        by_step = {each.step: each for each in sums}
        if not all(each.is_comparable(by_step[each.step]) for each in sums):
            self._say("These sums leave out different layers, so they cannot be compared.")

    def _caveats(self, breakdown: Breakdown) -> list[str]:
        return breakdown.caveats(said=["contended"] * self._trust.is_busy)

    def _flags(self) -> list[str]:
        """A busy machine is mentioned once, at the top, and also explains the noise."""
        said = ("contended", "noisy") if self._trust.is_busy else ()
        return [
            f"Flag {flag} ({counted(count, 'row')}): {FLAG_MEANINGS.get(flag, 'see the manual')}"
            + (f"; {FLAG_REMEDIES[flag]}." if flag in FLAG_REMEDIES else ".")
            for flag, count in Counter(flags_of(self._results.rows)).most_common()
            if flag not in said
        ]


def _sums_by_workload(result_set: ResultSet) -> dict[str, list[Breakdown]]:
    sums: dict[str, list[Breakdown]] = {}
    for each in breakdowns(result_set):
        sums.setdefault(each.workload, []).append(each)
    return sums


def _refusals(rows: Sequence[Row]) -> list[str]:
    """The commonest reasons for which rows have no time, though nothing failed."""
    untimed = (row for row in rows if not row["median_us"])
    reasons = Counter(
        (r["status"], r["reason"]) for r in untimed if not Status(r["status"]).is_failure
    )
    return [
        f"{counted(count, 'row')} {status}: {reason}"
        for (status, reason), count in reasons.most_common(_MOST_REASONS)
    ]


def _outcome(row: Row) -> Row:
    ends = (f"{row[end]:,.1f}" for end in ("ci_low_us", "ci_high_us") if row[end])
    is_ranged = row["status"] == "ok" and row["rounds"] > 1
    return {
        "median µs": f"{row['median_us']:,.1f}" if row["status"] == "ok" else row["status"],
        "95% interval": " to ".join(ends) or "none" * is_ranged,
        "TFLOP/s": f"{row['tflops']:.4g}" if row["tflops"] else "",
        "GB/s": f"{row['gb_per_s']:.4g}" if row["gb_per_s"] else "",
        "implementation": "" if row["layer"] == "network" else row["implementation"],
        "notes": ", ".join(notes_on(row)),
    }


def _ranked_layers(breakdown: Breakdown, most: int | None) -> list[Row]:
    """A line for each distinct layer, over all of its passes, and one for the rest."""
    layers: dict[str, list[Part]] = {}
    for part in breakdown.parts:
        if part.time_us:
            layers.setdefault(part.row["params"], []).append(part)
    ranked = sorted(layers.values(), key=lambda parts: -sum(part.time_us for part in parts))

    def amounts(groups: Sequence[Sequence[Part]]) -> Row:
        time = sum(part.time_us for parts in groups for part in parts)
        calls = sum(max(part.calls for part in parts) for parts in groups)
        share = f"{time / breakdown.total_us:.1%}"
        return {"count": f"{calls:,}", "time": format_time(time), "share": share}

    lines = [
        {"name": first_of(own[0].name.split(";"))} | amounts([own]) | _described(own)
        for own in ranked[:most]
    ]
    rest = ranked[len(lines) :]
    return lines + ([{"name": f"{len(rest):,} more"} | amounts(rest)] if rest else [])


def _described(passes: Sequence[Part]) -> Row:
    row = passes[0].row
    keys = (word for word in row["params"].split()[1:] if word.partition("=")[0] not in _SHAPE)
    return {
        "type": row["layer"],
        "input": "x".join(str(row[key]) for key in _SHAPE if row[key]),
        "keys": " ".join(keys),
        "flags": ", ".join(dict.fromkeys(flags_of(part.row for part in passes))),
    }


def _by_module(parts: Sequence[Part]) -> dict[str, float]:
    """The largest first. It is empty unless names such as `encoder.layer.0` give modules."""
    names = [name for part in parts for name in part.name.split(";")]
    if len(set(names)) <= _MOST_ROWS or not any("/" in name or "." in name for name in names):
        return {}
    modules, times = modules_of(names), dict[str, float]()
    for part in parts:
        own = [modules[name] for name in part.name.split(";")]
        if part.calls != len(own):  # how its calls are shared among its names is not recorded
            own = [" + ".join(dict.fromkeys(own))]
        for module in own:
            times[module] = times.get(module, 0) + part.time_us / len(own)
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def _shares(times: dict[str, float], total: float) -> str:
    timed_only = [(name, time) for name, time in times.items() if time]
    shown, rest = timed_only[:_MOST_SHARES], timed_only[_MOST_SHARES:]
    shown += [(f"{len(rest):,} more", sum(time for _, time in rest))] * bool(rest)
    return ", ".join(f"{name} {time / total:.1%}" for name, time in shown)
