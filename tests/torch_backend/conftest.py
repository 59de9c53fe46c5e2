import pytest

from layermark.backends import backend_type


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def on_cpu(torch):
    return backend_type("torch")()
