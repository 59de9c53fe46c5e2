import csv
import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layermark.analysis.table import TIME_COLUMNS, from_csv, make_row, to_csv
from layermark.core.axes import Mode
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.core.result import Conditions, Result, Status
from layermark.layers import parse_layer
from layermark.workloads.source_layer import SourceLayer

LAYER = parse_layer("fully_connected n=10 c=100 num_output=1000")
RUN = Run(Case(LAYER, Mode.FORWARD), Contender("onednn"), Options("cpu", "hot", 2))
TIMED = Result(Status.OK, rounds=((9.0, 10.0, 50.0), (10.0,)))


def row_of(result, *names):
    return make_row(RUN, [SourceLayer(name, LAYER) for name in names], result, "a CPU")


def test_a_row_has_the_median_of_its_rounds_readings_and_the_worst_of_their_troubles():
    rounds = [
        Conditions(2.0, 9.0, 1400, energy_uj=7.0, other_processes=0),
        Conditions(3.0, 8.0, 1200, other_processes=2, throttle_reasons=("thermal", "power_cap")),
        Conditions(9.0, 7.0, 1300, throttle_reasons=("thermal",)),
    ]
    row = row_of(replace(TIMED, conditions=tuple(rounds), deterministic=False), "a")
    columns = "floor_us launch_us sm_clock_mhz memory_clock_mhz energy_uj other_processes"
    assert [row[column] for column in columns.split()] == [3, 8, 1300, None, 7, 2]
    assert row["throttle_reasons"] == "power_cap;thermal"
    assert from_csv(to_csv([row]), "") == [row]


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
