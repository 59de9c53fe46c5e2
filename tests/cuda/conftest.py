import sys

import pytest

from layermark.backends import backend_type
from tests.cuda.fake import cupy as fake_cupy
from tests.cuda.fake.cupy import _machine
from tests.cuda.host_double import library_variables


@pytest.fixture
def machine(tmp_path_factory, monkeypatch):
    """Two pretend GPUs, in this process and for this test only."""
    for name, value in library_variables(tmp_path_factory).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    _machine.machine.restart()
    return _machine.machine


@pytest.fixture
def cudnn(machine):
    return backend_type("cudnn")()
