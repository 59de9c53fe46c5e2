import platform

import pytest

from layermark.backends import backend_type
from layermark.pipeline.fetch import fetch


@pytest.fixture(scope="session")
def current_onednn():
    """The folder in which oneDNN 3.13 is installed: the one that `version=3.13` fetches."""
    if platform.machine() != "x86_64":
        pytest.skip("the tests of oneDNN's kernels are for x86-64")
    return fetch(backend_type("onednn").releases, "3.13").parents[1]
