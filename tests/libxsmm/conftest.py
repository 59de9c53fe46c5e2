import os
import platform
from pathlib import Path

import pytest

from layermark.backends import backend_type
from layermark.devices.base import SearchRules
from layermark.devices.native import override_variable
from tests import in_process
from tests.study import CHECKOUT


@pytest.fixture(scope="session")
def xsmm_home():
    if platform.machine() != "x86_64":
        pytest.skip("LIBXSMM 1.17 generates code for x86-64 only")
    home = Path(os.environ.get("LAYERMARK_TEST_LIBXSMM", CHECKOUT / ".venv/xsmm"))
    if not home.exists():
        pytest.skip(f"needs `conda create -p {home} -c conda-forge libxsmm=1.17`")
    return home


@pytest.fixture(scope="session")
def libxsmm(xsmm_home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(override_variable("libxsmm"), str(xsmm_home / "lib/libxsmm.so.1"))
        patch.setenv("OMP_PROC_BIND", "false")  # or the library would pin this whole process
        backend = backend_type("libxsmm")()
    backend.device.search_rules = SearchRules(0, 1, (1,))  # any winner will do
    return backend


@pytest.fixture(autouse=True)
def use_threads(monkeypatch):
    """One unless a test says otherwise: the library's barriers spin, which a busy machine feels."""

    def use(count):
        monkeypatch.setattr(in_process, "usable_cores", lambda: count)

    use(1)
    return use
