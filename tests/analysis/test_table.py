import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layermark.analysis.table import TIME_COLUMNS, from_csv, make_row, to_csv
from layermark.core.axes import Mode
from layermark.core.case import Case, Options, Run
from layermark.core.result import Result, Status
from layermark.layers import parse_layer
from layermark.workloads.item import Item

LAYER = parse_layer("fully_connected n=10 c=100 num_output=1000")
RUN = Run(Case(LAYER, Mode.FORWARD), "onednn", Options("cpu", "hot", 2))
TIMED = Result(Status.OK, rounds=((9.0, 10.0, 50.0), (10.0,)))


def row_of(result, *names):
    return make_row(RUN, [Item(name, LAYER) for name in names], result, "a CPU")


def test_a_row_states_its_time_and_rates():
    row = row_of(TIMED, "a", "b", "a")
    assert [row[column] for column in TIME_COLUMNS] == [10, 9, 10, 10, 0.2, 44.4]
    assert [row[column] for column in ("name", "count", "rounds", "samples")] == ["a;b", 3, 2, 4]


@pytest.mark.parametrize("status", [status for status in Status if status is not Status.OK])
def test_only_ok_carries_a_time(status):
    row = row_of(TIMED.then(Result(status, "in a later round")), "a")
    assert (row["status"], {row[column] for column in TIME_COLUMNS}) == (status, {None})
    with pytest.raises(ValueError, match="only if"):
        Result(status, rounds=TIMED.rounds)


@given(st.text("=+-@'\",;\t\r\n aé"))
def test_a_name_is_never_a_formula_and_the_rows_read_back(name):
    rows = [row_of(TIMED, name)]
    (cells,) = csv.DictReader(io.StringIO(to_csv(rows), newline=""))
    assert not cells["name"].startswith(tuple("=+-@\t\r"))
    assert from_csv(to_csv(rows), "") == rows
