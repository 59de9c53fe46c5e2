"""The page's long tables, which the reader can sort and filter by any column."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from layermark.analysis.comparison import speedup_columns
from layermark.analysis.race import Duel
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import key_of
from layermark.analysis.summary import FLAG_MEANINGS, FLAG_REMEDIES, flags_of, notes_on
from layermark.analysis.table import RUN_COLUMNS, Row
from layermark.report.numbers import (
    TIMES,
    Value,
    format_bytes,
    format_share,
    format_time,
    plain,
    supported,
    time_unit,
)
from layermark.report.picking import mode_of
from layermark.report.tables.changes import cases_of, is_change, speedup_texts, verdict_of

_FIRST_ROWS, _MOST_FIRST_ROWS = 25, 200
_LONGEST_TEXT = 300
# How a column is filtered. Any that is not here is searched as text.
_KINDS = {
    **dict.fromkeys(("Type", "Mode", "Setup", "Verdict", "Status"), "choice"),
    **dict.fromkeys(("Time", "Baseline", "Candidate"), "time"),
    **dict.fromkeys(("Speed-up", "TFLOP/s", "GB/s", "Of roof"), "number"),
    "Batch": "count",
}
_SAID_ONCE = ("Type", "Mode", "Setup", "Batch")  # above the table, if every row has one value


class Cell(NamedTuple):
    text: str = ""
    key: object = None  # what sorting and filtering use, if not the text
    under: str = ""  # a second line, such as an interval
    more: Sequence[str] = ()  # lines that open beneath the text
    command: str = ""
    tone: str = ""  # a class in page.css


class Listing(NamedTuple):
    kinds: dict[str, str]  # of each column, by its heading
    rows: list[list[Cell]]
    constants: dict[str, str]
    first: int  # how many rows are shown before "Show all"

    @classmethod
    def of(cls, rows: Sequence[dict[str, Cell]], first: int = _FIRST_ROWS) -> Self:
        texts = {
            heading: {row[heading].text for row in rows} for each in rows[:1] for heading in each
        }
        texts = {heading: own for heading, own in texts.items() if own != {""}}
        constants = {h: min(texts[h]) for h in _SAID_ONCE if len(texts.get(h, ())) == 1}
        kinds = {h: _KINDS.get(h, "text") for h in texts if h not in constants}
        return cls(kinds, [[row[heading] for heading in kinds] for row in rows], constants, first)


def of_changes(duel: Duel) -> Listing:
    """Every case, worst first. All that changed are shown at first."""
    cases = cases_of(duel)
    rows = [
        _described(row, row["way"], [row["params"]])
        | {"Baseline": _time(row["old_us"]), "Candidate": _time(row["new_us"])}
        | _judged(row, verdict_of(row), took_turns=row["took_turns"])
        | {"What changed": Cell(_in_words(duel.comparison.notes_on(row)))}
        for row in cases
    ]
    return Listing.of(rows, min(max(_FIRST_ROWS, sum(map(is_change, cases))), _MOST_FIRST_ROWS))


def _in_words(changes: str) -> str:
    for column, word in (("implementation ", "kernel "), ("workspace_bytes ", "workspace bytes ")):
        changes = changes.replace(column, word)
    return _cut(changes.replace(" -> ", " \N{RIGHTWARDS ARROW} "))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"


def of_results(result_set: ResultSet, duels: Sequence[Duel], roofs: Roofs) -> Listing:
    identity = (*RUN_COLUMNS, "implementation", "measured_at", "median_us")
    judged = {
        key_of(pair.row, *identity): _judged(
            speedup_columns(pair.speedup), pair.verdict(duel.tolerance), took_turns=pair.is_paired
        )
        | {"Over": Cell(duel.baseline)}
        for duel in reversed(duels)
        for pair in duel.comparison.pairs
        if pair.times
    }
    unjudged = dict.fromkeys(("Speed-up", "Verdict", "Over"), Cell())
    rows = []
    for row in result_set.rows:
        share, own = roofs.share_of(row), dict(judged.get(key_of(row, *identity), unjudged))
        over = [f"The speed-up is over {base}." for base in filter(None, [own.pop("Over").text])]
        rows.append(
            _described(row, row["setup"], [*_details(row), *over])
            | {"Time": _time(row["median_us"], row["ci_low_us"], row["ci_high_us"]), **own}
            | {"TFLOP/s": _rate(row["tflops"]), "GB/s": _rate(row["gb_per_s"])}
            | {"Of roof": Cell(format_share(share), 100 * share) if share else Cell()}
            | {"Kernel": Cell(_cut(row["implementation"])), "Status": _status(row, roofs)}
        )
    return Listing.of(rows)


def _described(row: Row, setup: str, details: Sequence[str]) -> dict[str, Cell]:
    names = [row["name"].replace(";", ", ")] * (row["name"] != row["label"])
    return {
        "Layer": Cell(row["label"], more=[*names, *details], command=row.get("repro", "")),
        "Type": Cell(row["layer"].replace("_", " ")),
        "Mode": Cell(mode_of(row)),
        "Setup": Cell(setup, tone="setup"),
        "Batch": Cell(str(row["n"])),
    }


def _details(row: Row) -> list[str]:
    workspace, error = row["workspace_bytes"], row["relative_error"]
    return [
        *([f"Workspace: {format_bytes(workspace)}."] if workspace else []),
        *([f"Relative error, in L2: {error:.1e}."] if error else []),
    ]


def _time(time: float | None, low: float | None = None, high: float | None = None) -> Cell:
    if not time:
        return Cell()
    unit, size = time_unit(time)
    centre, interval = supported(Value(time, low, high).over(size))
    return Cell(f"{centre} {unit}" if interval else format_time(time), time, interval)


def _rate(rate: float | None) -> Cell:
    return Cell(plain(rate), rate) if rate else Cell()


def _judged(row: Row, verdict: str, *, took_turns: bool) -> dict[str, Cell]:
    centre, interval = speedup_texts(row)
    return {
        "Speed-up": Cell(centre + TIMES, row["speedup"], interval) if centre else Cell(),
        "Verdict": Cell(verdict, under="took turns" * took_turns, tone=verdict.replace(" ", "-")),
    }


def _status(row: Row, roofs: Roofs) -> Cell:
    """The status and the flags, which open to say what each means."""
    flags, status = flags_of([row]), row["status"]
    more = [f"{flag}: {_explained(flag)}." for flag in flags if flag in FLAG_MEANINGS]
    more += [note for note in notes_on(row) if note not in flags]
    more += [f"Above the roof: {why}." for why in filter(None, [roofs.why_above(row)])]
    tone = "" if status in ("ok", "unsupported") else "now-fails"
    return Cell(", ".join([status, *flags]), ";".join([status, *flags]), more=more, tone=tone)


def _explained(flag: str) -> str:
    return "; ".join(filter(None, (FLAG_MEANINGS[flag], FLAG_REMEDIES.get(flag)))).replace("`", "")
