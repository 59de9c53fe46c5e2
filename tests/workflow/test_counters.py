"""The rule `counters`, on the pretend GPUs and with a stand-in for Nsight Compute."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from layermark.analysis.table import RUN_COLUMNS
from layermark.measure.counters_ncu import METRICS
from layermark.store.cases import _checksum
from tests.cuda.host_double import double_environment
from tests.study import rows_of

STAND_IN = Path(__file__).with_name("counters_stand_in.py")
CONVOLUTION = "convolution n=1 c=2 h=4 w=4 num_output=2 kernel_size=2 stride=2"


@pytest.fixture
def study(study, tmp_path_factory):
    folders = study.environment["PATH"].split(os.pathsep)
    study.environment["PATH"] = os.pathsep.join(f for f in folders if not Path(f, "ncu").exists())
    study.add_variables(**double_environment(tmp_path_factory))
    return study


def install_ncu(study):
    study.add_program("ncu", f'exec {shlex.join([sys.executable, str(STAND_IN)])} "$@"')


def counters(study):
    return rows_of((study.results / "counters.csv").read_text())


def test_each_timed_row_gets_the_counters_of_its_own_kernels(study):
    install_ncu(study)
    layers = [
        {"type": "softmax", "c": [3, 4, 5], "modes": "forward", "cache": "hot"},
        {"type": "softmax", "c": 6, "modes": "forward", "backends": "numpy", "device": "cpu"},
        CONVOLUTION,
    ]
    axes = {"backends": "cudnn", "device": "gpu:1", "modes": "backward_weights"}
    study.configure(layers=layers, algorithm=["all", "fastest"], ceilings=False, **axes)
    study.plant({"4": "wrong"})
    study.tabulate()
    # A search would now find another winner than the one that was timed.
    for path in study.results.glob("cases/cudnn/convolution-*.json"):
        if (record := json.loads(path.read_text()))["run"]["options"]["algorithm"] == "fastest":
            assert record["result"]["implementation"] != "algo_0"
            record["result"] |= {"implementation": "algo_0"}
            path.write_text(json.dumps(record | {"checksum": _checksum(record)}))
    study.plant({"3": "crashed"})
    printed = study.run("counters", "--forcerun", "tabulate")

    rows = counters(study)
    timed = [row for row in study.rows() if (row["backend"], row["status"]) == ("cudnn", "ok")]
    keys = [[row[key] for key in (*RUN_COLUMNS, "implementation")] for row in timed]
    assert [row["algorithm"] for row in timed] == ["fastest"] * 2 + ["all"] * 3 + ["fastest"]
    assert [[row[key] for key in (*RUN_COLUMNS, "implementation")] for row in rows] == [
        keys[0],
        *sorted(keys[1:] * 2, key=keys.index),
    ]
    assert rows[-1]["implementation"] == "algo_0"
    assert study.events()[-1]["worker"] == 1

    crashed, *launches = rows
    assert crashed["note"].startswith("crashed under the profiler")
    assert {crashed[column] for column in ("kernel", *METRICS)} == {""}
    assert "1 of its rows have no counters" in printed
    assert [row["launch"] for row in launches] == ["1", "2"] * 5
    assert all(row["case"] in row["kernel"] for row in launches)
    assert len({row["kernel"] for row in launches}) == 5
    shown = ("duration_us", "dram_bytes", "stall_gmma", "stall_imc_miss", "note")
    assert [launches[1][column] for column in shown] == ["22.002", "15002", "", "", ""]

    calls = map(json.loads, (study.folder / "ncu.jsonl").read_text().splitlines())
    settings = ("cache_control", "clock_control", "pipeline_boost_state")
    assert [(*map(call.get, settings), len(call["runs"])) for call in calls] == [
        ("all", "none", "dynamic", 4),
        ("none", "none", "dynamic", 1),
    ]


def refusal(study):
    (line,) = (
        each for each in study.run("counters", status=1).splitlines() if "No counters" in each
    )
    assert not (study.results / "counters.csv").exists()
    return line


def test_each_obstacle_is_named_once_and_the_results_are_left_alone(study):
    study.configure(backends="cudnn", ceilings=False)  # two jobs, one for each card
    study.run()
    files = [study.results / "results.csv", study.results / "report.html"]
    written = [file.stat().st_mtime_ns for file in files]
    assert not (study.results / "state/counters").exists()
    assert "`ncu` is not on PATH. Install" in refusal(study)
    install_ncu(study)
    study.add_variables(NCU_ERROR="ERR_NVGPUCTRPERM - planted")
    assert "not permitted to read the GPU's counters" in refusal(study)
    assert [file.stat().st_mtime_ns for file in files] == written
    study.add_variables(NCU_ERROR="")
    study.run("counters")
    assert len(counters(study)) == 4
    assert files[0].stat().st_mtime_ns == written[0]
    assert "Utilisation" in files[1].read_text()


def test_without_a_gpu_row_it_says_so(study):
    study.configure([2])
    assert "no `ok` row from a GPU. Name a GPU backend" in refusal(study)
