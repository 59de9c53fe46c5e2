import os
import platform
from pathlib import Path

import pytest

from tests.study import CHECKOUT


@pytest.fixture(scope="session")
def current_onednn():
    """The folder in which oneDNN 3.13 is installed."""
    if platform.machine() != "x86_64":
        pytest.skip("the tests of oneDNN's kernels are for x86-64")
    home = Path(os.environ.get("LAYERMARK_TEST_ONEDNN", CHECKOUT / ".venv/onednn"))
    if not home.exists():
        pytest.skip(f"needs `conda create -p {home} -c conda-forge 'onednn=3.13.4=omp*'`")
    return home
