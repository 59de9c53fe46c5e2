"""The whole command, on the CPU."""

import csv
import json
import os
import subprocess
import sys

import pytest

from layermark.devices.base import do_nothing
from layermark.store import locks
from tests.study import CHECKOUT

SHAPES = """
convolution n=2 c=8 h=9 w=12 num_output=16 kernel_size_h=3 kernel_size_w=2 pad_h=1 stride_w=2
convolution n=2 c=1 h=8 w=7 num_output=4 kernel_size=3 dilation_h=2
"""
# Run by every process at its start. A GPU host has none of these.
ABSENT = "import sys; sys.modules.update(snakemake=None, yaml=None, matplotlib=None)"
CRASH = """
import os
from layermark.layers.convolution import Convolution

reference = Convolution.reference
Convolution.reference = lambda self, *a: os._exit(7) if self.c == 8 else reference(self, *a)
"""


@pytest.fixture
def peers(tmp_path, onednn):
    pytest.importorskip("torch")

    def run(*arguments, planted=ABSENT):
        (tmp_path / "shapes").write_text(SHAPES)
        (tmp_path / "sitecustomize.py").write_text(planted)
        command = [sys.executable, "-m", "benchmarks.peers", "--device", "cpu", "--tensor-mib", "1"]
        command += ["--shapes", tmp_path / "shapes", "--out", tmp_path / "out", *arguments]
        path = f"{tmp_path}:{CHECKOUT}/workflow" if planted is CRASH else str(tmp_path)
        # Threads that spin would starve each other beside other tests.
        variables = os.environ | {"PYTHONPATH": path, "OMP_WAIT_POLICY": "passive"}
        return subprocess.run(command, cwd=CHECKOUT, env=variables, capture_output=True, text=True)

    return run


def rows(folder, name):
    return list(csv.DictReader((folder / "out" / name).read_text().splitlines()))


def test_every_case_is_verified_on_both_sides_and_scored(peers, tmp_path):
    done = peers()
    assert done.returncode == 0, done.stderr
    ratios = rows(tmp_path, "ratios.csv")
    assert [row["status"] for row in ratios] == ["ok"] * 24
    for row in ratios:
        assert max(float(row["error_ratio"]), float(row["peer_error_ratio"])) <= 1
        ours, peer, timer = (float(row[f"{name}_us"]) for name in ("ours", "peer", "peer_timer"))
        assert float(row["timer_ratio"]) == pytest.approx(ours / timer, rel=1e-4)
        if row["peer"] == "convolution":
            assert float(row["speedup"]) == pytest.approx(peer / ours, rel=1e-4)
    speed, *_, bandwidth = rows(tmp_path, "goals.csv")
    for goal in (speed, bandwidth):
        assert (goal["cases"], goal["failed"], goal["unreached"]) == ("12", "0", "0")
        assert goal["verdict"] in ("met", "missed")
        assert goal["measured"] in done.stdout
    machine = json.loads((tmp_path / "out/machine.json").read_text())
    assert machine["stacks"]["onednn"]["device"]["cores"] == machine["pytorch"]["threads"]


def test_a_crash_counts_against_us_and_the_rest_is_measured(peers, tmp_path):
    assert peers("--mode", "backward_weights", planted=CRASH).returncode == 1
    ratios = rows(tmp_path, "ratios.csv")
    assert [row["status"] for row in ratios] == ["crashed", "crashed", "ok", "ok"]
    speed = rows(tmp_path, "goals.csv")[0]
    assert (speed["failed"], speed["verdict"]) == ("2", "missed")


def test_the_deadline_holds_while_another_measurement_has_the_device(peers, tmp_path):
    with locks.host(alone=False, on_wait=do_nothing):
        done = peers("--seconds", "4", "--limit", "1")
    assert done.returncode == 0, done.stderr
    assert [row["status"] for row in rows(tmp_path, "ratios.csv")] == ["unreached"] * 18
    assert {row["verdict"] for row in rows(tmp_path, "goals.csv")} == {"incomplete", ""}


@pytest.mark.parametrize("flag", ["--device", "--mode", "--backend"])
def test_bad_input(peers, flag):
    done = peers(flag, "cudnn")
    assert (done.returncode, done.stderr.partition(": expected")[0]) == (2, f"error: {flag}")
