import os
from pathlib import Path

import pytest

from layermark.backends import backend_type
from tests.cuda.conftest import machine as machine
from tests.miopen import double
from tests.miopen.debian import ROOT_VARIABLE


@pytest.fixture(scope="session")
def debian():
    """Where Debian's packages are unpacked."""
    if ROOT_VARIABLE not in os.environ:
        pytest.skip("run `make test-rocm`")
    return Path(os.environ[ROOT_VARIABLE])


@pytest.fixture
def library(machine, monkeypatch):
    """The state of the double, on two pretend AMD GPUs."""
    for name in ("MIOPEN_FIND_MODE", "MIOPEN_TF32_OVERRIDE"):
        monkeypatch.delenv(name, raising=False)
    return double.install(monkeypatch.setattr)


@pytest.fixture
def miopen(library):
    return backend_type("miopen")()
