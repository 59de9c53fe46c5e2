"""A comparison's verdicts as text: cells for the terminal, Markdown for a pull request, JUnit."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from layermark.analysis.comparison import Comparison
from layermark.analysis.estimate import is_informative
from layermark.analysis.gate import Gate, is_regression
from layermark.analysis.labels import Setups, layer_labels
from layermark.analysis.race import TOTAL, Duel, Race
from layermark.analysis.speedup import Verdict
from layermark.analysis.table import Row

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$@#!]")


class Cells(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: range


def cells_of(
    comparison: Comparison, sides: tuple[str, str] = ("old", "new"), total: Row | None = None
) -> Cells:
    """A line for each case, worst first."""
    rows = comparison.by_urgency
    names = _names(rows)
    headers = ("layer", "mode", "setup")[: len(names[0]) if names else 2]
    lines = [
        (*name, *_outcome(row), comparison.notes_on(row))
        for name, row in zip(names, rows, strict=True)
    ]
    if total and len(rows) > 1:
        label = f"{TOTAL} (incomplete)" if "Incomplete" in total["changes"] else TOTAL
        lines.append((label, *[""] * (len(headers) - 1), *_outcome(total), ""))
    numbers = ("n", *(f"{side} µs" for side in sides), "speed-up", "95% interval")
    numeric = range(len(headers), len(headers) + len(numbers))
    return Cells((*headers, *numbers, "verdict", "notes"), lines, numeric)


def duel_cells(duel: Duel) -> Cells:
    return cells_of(duel.comparison, ("baseline", "contender"), duel.total)


def _names(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    """Each row's layer and mode, and its setup if those differ."""
    setups = Setups(rows)
    alone = ["contender"] * (len({row["contender"] for row in rows}) == 1)
    ways = [setups.of(row, without=alone) for row in rows]
    return [
        (label, row["mode"], *[way] * (len(set(ways)) > 1))
        for row, label, way in zip(rows, layer_labels(rows), ways, strict=True)
    ]


def _outcome(row: Row) -> tuple[str, ...]:
    times = (f"{row[side]:,.1f}" if row[side] else "" for side in ("old_us", "new_us"))
    ends = row["speedup_low"], row["speedup_high"]
    interval = " to ".join(f"{end:.3f}" for end in ends) if is_informative(*ends) else ""
    speedup = f"{row['speedup']:.3f}" if row["speedup"] else ""
    return str(row["n"] or ""), *times, speedup, interval, row["verdict"]


def markdown(race: Race) -> str:
    lines = []
    for duel in race.duels:
        headers, rows, numeric = duel_cells(duel)
        lines += [f"### {_escaped(duel.contender)} against {_escaped(duel.baseline)}", ""]
        lines += [*(f"- {_escaped(line)}" for line in duel.summary()), "", _table_line(headers)]
        lines.append(
            "|" + "".join("--:|" if at in numeric else "---|" for at in range(len(headers)))
        )
        lines += [*map(_table_line, rows), ""]
    return "\n".join(lines)


def _table_line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def junit(race: Race, gate: Gate) -> str:
    """A test suite for each contender. A slower case fails, and an undecided one is skipped."""
    root = ElementTree.Element("testsuites", name="layermark race")
    for duel in race.duels:
        suite = ElementTree.SubElement(root, "testsuite", name=duel.contender)
        *cases, _ = duel.rows
        names = [
            f"{' '.join(name)} n={r['n']}" for name, r in zip(_names(cases), cases, strict=True)
        ]
        for name, row in zip((*names, TOTAL), duel.rows, strict=True):
            test = ElementTree.SubElement(suite, "testcase", classname=duel.contender, name=name)
            *_, speedup, interval, verdict = _outcome(row)
            statuses = f"{row['old_status'] or 'absent'} -> {row['new_status'] or 'absent'}"
            found = f"speed-up {speedup} ({interval or 'no interval'})" if speedup else statuses
            message = f"{verdict}: {found}. {row['changes']}".strip()
            is_open = row["verdict"] == Verdict.INCONCLUSIVE
            if is_regression(row) or (is_open and gate.on_inconclusive):
                ElementTree.SubElement(test, "failure", message=message)
            elif is_open or row["verdict"] == Verdict.MISSING:
                ElementTree.SubElement(test, "skipped", message=message)
            else:
                ElementTree.SubElement(test, "system-out").text = message
        for key, tag in (
            ("tests", "testcase"),
            ("failures", "*/failure"),
            ("skipped", "*/skipped"),
        ):
            suite.set(key, str(len(suite.findall(tag))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"
