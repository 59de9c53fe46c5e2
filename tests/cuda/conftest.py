import sys
from types import SimpleNamespace

import pytest

from layermark.backends import backend_type, search
from layermark.devices import gpu_timing
from layermark.measure import timer
from tests.cuda.fake import cupy as fake_cupy
from tests.cuda.fake import pynvml as fake_nvml
from tests.cuda.fake.cupy import _machine
from tests.cuda.host_double import library_variables


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    """Two pretend GPUs, in this process and for this test only."""
    for name, value in library_variables(tmp_path_factory).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    monkeypatch.setitem(sys.modules, "pynvml", fake_nvml)
    clock = SimpleNamespace(
        perf_counter=lambda: _machine.machine.host_us / 1e6, sleep=_machine.machine.sleep
    )
    for module in (gpu_timing, search, timer):
        monkeypatch.setattr(module, "time", clock)
    _machine.machine.restart()
    return _machine.machine


@pytest.fixture
def cudnn(machine):
    return backend_type("cudnn")()
