"""Against the real Nsight Compute, which must be on PATH. Only the last test needs a card."""

import shutil
import subprocess
from pathlib import Path

import pytest

from layermark.measure.counters_ncu import METRICS, command, read_launches, write_section
from tests.study import rows_of

pytestmark = pytest.mark.gpu


@pytest.fixture
def ncu():
    return shutil.which("ncu") or pytest.skip("needs Nsight Compute")


def output(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("chip", "lacking"),
    [
        ("tu102", ["stall_gmma"]),
        ("ga100", ["stall_gmma"]),
        ("ad102", ["stall_gmma"]),
        ("gh100", []),
        ("gb100", ["stall_gmma", "stall_imc_miss"]),
        ("gb202", ["stall_gmma", "stall_imc_miss"]),
    ],
)
def test_the_metrics_exist(ncu, chip, lacking):
    listed = output(ncu, "--query-metrics-mode", "all", "--chips", chip)
    known = {line.partition(" ")[0] for line in listed.splitlines()}
    assert [column for column, metric in METRICS.items() if metric not in known] == lacking


def test_the_section_asks_for_every_metric(ncu, tmp_path):
    assert set(METRICS.values()) <= set(
        output(ncu, *write_section(tmp_path), "--list-metrics").split()
    )


@pytest.mark.parametrize("cache", ["hot", "cold"])
def test_the_flags_are_accepted(ncu, tmp_path, cache):
    output(*command(ncu, cache, tmp_path, tmp_path / "log"), "--list-sections")


def test_a_shipped_report_is_read(ncu):
    report = next(Path(ncu).resolve().parent.glob("extras/samples/*/*.ncu-rep"), None)
    if not report:
        pytest.skip("this Nsight Compute has no sample reports beside it")
    text = output(ncu, "--import", report, "--csv", "--page", "raw", "--print-units", "base")
    ((_, launch),) = read_launches(text)
    assert launch["kernel"].endswith(")")
    assert 1 < launch["duration_us"] < 10_000
    assert 0 < launch["occupancy_pct"] <= 100


@pytest.mark.parametrize("backend", ["cudnn", "torch"])
def test_the_rule_on_a_card(ncu, study, backend):
    layer = "convolution n=8 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1"
    axes = {"backends": backend, "device": "gpu", "cache": ["hot", "cold"]}
    study.configure(layers=[layer], modes=["forward", "backward_data"], ceilings=False, **axes)
    study.run("counters")
    rows = rows_of((study.results / "counters.csv").read_text())
    assert {(row["cache"], row["note"]) for row in rows} == {("hot", ""), ("cold", "")}
    assert all(0 < float(row["occupancy_pct"]) <= 100 for row in rows)
