"""Building the backend, and what it says when it cannot be built."""

import ctypes.util
import subprocess
import sys
from types import SimpleNamespace

import pytest

from layermark.backends import backend_type
from layermark.backends._shared.nvidia import CUDNN_VERSIONS, NVRTC
from layermark.backends.cudnn_graph._frontend import CUBLASLT
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from tests.cuda import wheels
from tests.headers import compile_errors
from tests.in_process import measure

BACKEND = backend_type("cudnn_graph")


def test_importing_loads_no_library():
    script = (
        "import sys, layermark.backends.cudnn_graph.convolution; "
        "sys.exit('cudnn' in sys.modules or 'libcudnn' in open('/proc/self/maps').read())"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_building_does_no_work_on_the_device(frontend_wheels, machine):
    backend = BACKEND()
    assert not machine.streams
    assert backend.frontend.handle  # the real cuDNN has none to give: this is the one we named
    assert machine.streams


@pytest.mark.parametrize(
    ("module", "words"),
    [
        (None, r"nvidia-cudnn-frontend is missing.*make setup"),
        (SimpleNamespace(__version__="1.22.1"), r"1\.22\.1.*pip install 'nvidia-cudnn-frontend>="),
        (SimpleNamespace(__version__="1.32.0"), r"1\.32\.0.*pip install 'nvidia-cudnn-frontend>="),
    ],
)
def test_a_frontend_that_will_not_do_is_unavailable(machine, monkeypatch, module, words):
    monkeypatch.setitem(sys.modules, "cudnn", module)
    with pytest.raises(Unavailable, match=words):
        BACKEND()


@pytest.mark.parametrize("library", ["nvrtc", "cublaslt", "cudart"])
def test_it_is_unavailable_without_a_library_that_is_needed_later(
    frontend_wheels, machine, monkeypatch, tmp_path, library
):
    monkeypatch.setenv(f"LAYERMARK_{library.upper()}_LIBRARY", str(tmp_path / f"lib{library}.so"))
    with pytest.raises(Unavailable, match=rf"lib{library}\.so.*make setup"):
        BACKEND()


def test_the_frontend_can_open_the_cuda_runtime_by_its_name_alone(frontend_wheels, machine):
    BACKEND()
    assert ctypes.CDLL("libcudart.so.13").cudaMemcpyAsync


def test_engines_that_the_real_cudnn_cannot_load_are_an_error_and_no_refusal(deviceless):
    if ctypes.util.find_library("cuda"):
        pytest.skip("needs a machine with no NVIDIA driver")
    with pytest.raises(RuntimeError, match=r"^cuDNN cannot list .{,80}PREREQUISITE_MISSING.{,80}$"):
        measure(deviceless, "matmul n=2 h=64 w=64 num_output=64", precision="bf16")


def test_a_card_that_cudnn_has_dropped_is_unavailable(machine):
    machine.cards[0] |= {"major": 7, "minor": 0}
    with pytest.raises(Unavailable, match="older than Turing"):
        BACKEND()


def test_tf32_is_refused_where_it_is_switched_off(doubled, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    result = measure(doubled, "fully_connected n=2 c=3 num_output=4", precision="tf32")
    assert result.status is Status.UNSUPPORTED
    assert "NVIDIA_TF32_OVERRIDE" in result.reason


@pytest.mark.parametrize(
    ("api", "header"), [(CUDNN_VERSIONS, "cudnn.h"), (CUBLASLT, "cublasLt.h"), (NVRTC, "nvrtc.h")]
)
def test_the_table_agrees_with_the_header(frontend_wheels, api, header):
    assert compile_errors(api, [header], wheels.include_dirs()) == ""
