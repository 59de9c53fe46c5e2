import csv
import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layermark.analysis.folder import Results
from layermark.analysis.narrowing import FILTERS
from layermark.analysis.table import COLUMNS, TIME_COLUMNS, from_csv, make_row, to_csv, widened
from layermark.api import read_results
from layermark.core.axes import Mode
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.core.result import Conditions, Result, Status
from layermark.layers import KINDS, layer_type, parse_layer
from layermark.workloads.source_layer import SourceLayer
from tests.analysis.made_up import row as made_up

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


SWEEP = [
    "convolution n=1 c=4 h=8 w=8 num_output=8 kernel_size=3 pad=1",
    "convolution n=1 c=4 h=8 w=8 num_output=16 kernel_size_h=1 kernel_size_w=7 stride=2 bias=true",
    "softmax n=1 c=10",
]


def test_each_key_that_varies_has_a_column_with_its_defaults_and_the_table_reads_back(tmp_path):
    rows = [made_up(1.0, layer) for layer in SWEEP]
    Results(rows, ()).write(tmp_path)
    assert Results.read(tmp_path).rows == rows
    written = csv.DictReader(io.StringIO((tmp_path / "results.csv").read_text()))
    keys = written.fieldnames[len(COLUMNS) :]
    cells = list(written)
    assert {key: tuple(each[key] for each in cells) for key in keys} == {
        **{"num_output": ("8", "16", ""), "pad": ("1", "0", ""), "stride": ("1", "2", "")},
        **{"kernel_size": ("3", "", ""), "bias": ("false", "true", "")},
        **{"kernel_size_h": ("3", "1", ""), "kernel_size_w": ("3", "7", "")},
    }
    table = read_results(tmp_path)
    assert list(table.columns) == written.fieldnames
    assert (table["num_output"].sum(), table["bias"].dtype) == (24, "boolean")


def test_tables_with_other_keys_can_be_appended():
    rows = [made_up(1.0, layer) for layer in (*SWEEP, "softmax n=1 c=11")]
    assert from_csv(to_csv(*widened(rows[2:])) + to_csv(*widened(rows[:2])), "") == [
        *rows[2:],
        *rows[:2],
    ]


def test_a_key_shares_its_name_with_a_column_only_where_both_mean_the_same():
    keys = {key for kind in KINDS for key in layer_type(kind).spellings()}
    assert keys & {*COLUMNS, *FILTERS, "label", "setup"} == {*"ncdhw", "weights", "group_size"}
