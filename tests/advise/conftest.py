import os

import pytest

from layermark.measure import whole
from layermark.pipeline.direct import BenchRequest
from tests.advise.models import NET, onnx_file


@pytest.fixture
def net(tmp_path):
    """The entry of a function of a tiny PyTorch model."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    (file := tmp_path / "net.py").write_text(NET)
    yield lambda function="build": BenchRequest([f"{file}:{function}"], {}).entries[0]
    torch.set_num_threads(threads)


@pytest.fixture
def tiny_onnx(tmp_path):
    return onnx_file(tmp_path / "it's tiny.onnx")


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """One profile is enough, and a model that pins its threads must not leave the tests pinned."""
    monkeypatch.setattr(whole, "_MOST_PROFILED", 1)
    cpus = os.sched_getaffinity(0)
    yield
    os.sched_setaffinity(0, cpus)
