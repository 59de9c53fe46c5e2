"""Contenders that take turns on one pretend GPU, each in its own process."""

import os

import pytest

from layermark import api
from layermark.devices.base import do_nothing
from layermark.store import locks
from tests.cuda.host_double import double_environment

LAYER = "bypass n=1 c=8"
# Run by each worker at its start. A context is a lock on a file, which ends with its process.
CONTEXTS = """
import fcntl, os, pathlib
from cupy._machine import machine
from cupy.cuda import runtime
import pynvml

folder, held = pathlib.Path(__file__).parent, []

def contexts():
    for file in folder.glob("*.context"):
        try:
            with file.open() as opened:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield pynvml._Process(pid=int(file.stem))

def set_device(device, plain=runtime.setDevice):
    machine.context_error = 46 * bool(os.environ["EXCLUSIVE"] and list(contexts()))
    plain(device)
    held.append((folder / f"{os.getpid()}.context").open("w"))
    fcntl.flock(held[0], fcntl.LOCK_EX)

runtime.setDevice = set_device
pynvml.nvmlDeviceGetComputeRunningProcesses = lambda _: list(contexts())
"""


@pytest.fixture
def card(tmp_path, tmp_path_factory, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(CONTEXTS)
    for name, value in double_environment(tmp_path_factory).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("EXCLUSIVE", "")


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize(("exclusive", "flags"), [("", ["", ""]), ("1", ["", "measured_apart"])])
def test_a_partner_is_neither_an_intruder_nor_an_error(monkeypatch, exclusive, flags):
    monkeypatch.setenv("EXCLUSIVE", exclusive)
    rows = api.bench(LAYER, backend=["cudnn", "cudnn name=twin"], mode="forward", rounds=1)
    assert (list(rows.status), list(rows.other_processes)) == (["ok", "ok"], [0, 0])
    others = (set(each.split(";")) - {"launch_bound"} for each in rows["flags"])
    assert sorted(map("".join, others)) == flags
    assert [bool(each) for each in rows.pairing] == [not exclusive] * 2


@pytest.mark.usefixtures("card")
def test_a_races_time_also_runs_out_while_another_process_has_the_card(tmp_path):
    with locks.any_gpu({"FFFF:00:00.0": 0}, do_nothing):
        rows = api.race(LAYER, contenders=["cudnn", "cupy"], device="gpu:0", max_time=2)
    assert list(rows.verdict) == ["missing"]
