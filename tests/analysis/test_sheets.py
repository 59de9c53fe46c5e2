"""results.csv after a spreadsheet has had it."""

import csv
import io
import re

import pytest

from layermark.analysis.table import COLUMNS, from_csv, to_csv
from layermark.core.errors import BadInput
from tests.analysis.made_up import row

BIG = "fully_connected n=1000 c=1000 num_output=1000"
ROWS = [row(12345.5, BIG) | {"name": "-a;b", "deterministic": True}, row("unsupported")]


def saved(change=lambda name, cell: cell, delimiter=",", order=list, before="", after=""):
    header, *rows = csv.reader(io.StringIO(to_csv(ROWS)))
    text = io.StringIO()
    changed = ([change(*pair) for pair in zip(header, cells, strict=True)] for cells in rows)
    csv.writer(text, delimiter=delimiter).writerows(map(order, [header, *changed]))
    return before + text.getvalue() + after


def numbers(change):
    return lambda name, cell: change(cell) if cell and COLUMNS[name] in (int, float) else cell


def in_column(column, text):
    return lambda name, cell: text if name == column and cell else cell


@pytest.mark.parametrize(
    "text",
    [
        saved(numbers(lambda cell: cell.replace(".", ",")), ";", before="sep=;\r\n"),
        saved(delimiter="\t"),
        saved(numbers(lambda cell: f"{float(cell):.5E}")),
        saved(numbers(lambda cell: f"{float(cell):,}")),
        saved(in_column("deterministic", "TRUE")),
        saved(lambda _, cell: cell.removeprefix("'")),
        saved(order=lambda cells: ["", *reversed(cells), ""]),
        saved(before="Our results,,\r\n,,\r\n", after=",,,\r\n\r\n"),
    ],
    ids=[
        "semicolons",
        "tabs",
        "scientific",
        "thousands",
        "TRUE",
        "bare-names",
        "reordered",
        "title",
    ],
)
def test_it_gives_the_same_rows(text):
    assert from_csv(text, "") == ROWS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            saved(in_column("median_us", "123455")),
            "line 2: median_us is 123455, .* thousands mark",
        ),
        (saved(in_column("gb_per_s", "972")), "line 2: median_us .* by bytes over gb_per_s"),
        (saved(in_column("ci_low_us", "122000")), "line 2: median_us is outside its interval"),
        (saved(in_column("tflops", "16.2%")), "line 2: tflops: '16.2%' is not a plain number"),
        (saved(in_column("flops", "#####")), "line 2: flops: '#####' is not a plain number"),
        (saved(in_column("n", "1.5")), "line 2: n: '1.5' is not a whole number"),
        (saved(in_column("median_us", "")), "line 2: an ok row must have a median_us"),
        (saved(in_column("status", "okay")), "line 2: status: .* did you mean 'ok'"),
        (saved(order=lambda cells: cells[:3] + cells[4:]), "line 1: lacks the column layer"),
        (saved(order=lambda cells: [*cells, cells[1]]), "line 1: has the column 'name' twice"),
        (saved(after="total,5\r\n"), "line 4: has 2 cells"),
        (saved(after=saved().splitlines()[1]), "line 4: repeats an earlier row's run"),
        (saved(in_column("rounds", "")), "line 2: rounds is empty"),
        ("", "line 1: .* no column `case`"),
    ],
)
def test_or_the_message_names_the_cause(text, words):
    with pytest.raises(BadInput) as refusal:
        from_csv(text, "results.csv")
    assert re.match(f"results.csv, {words}", str(refusal.value)), refusal.value
