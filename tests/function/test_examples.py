"""The kernels in examples/, and arrays other than NumPy's. Those for a GPU meet no GPU here."""

import ctypes
import runpy
import subprocess

import numpy as np
import pytest

from layermark.backends.function._seal import Seal
from layermark.core.result import Status
from layermark.core.schedule import Schedule
from layermark.pipeline.direct import BenchRequest
from tests.cuda.conftest import machine as machine
from tests.cuda.fake import cupy as fake_cupy
from tests.function.loading import load, trial, written
from tests.study import CHECKOUT
from tests.torch_backend.test_cards import pretend as pretend
from tests.torch_backend.test_cards import streamed_module

EXAMPLES = CHECKOUT / "examples"
RELU = "activation n=3 c=5 h=7 w=9"
# Runs a CUDA kernel's threads one after the other, on the host.
LAUNCH = """
#define __global__
static struct { int x; } blockIdx, blockDim, threadIdx;
%s
extern "C" void launch(int blocks, int threads, float *x, float *y, long long size) {
    for (blockDim.x = threads, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) relu(x, y, size);
}
"""


def assert_ok(result):
    assert (result.status, result.reason) == (Status.OK, "")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.mark.parametrize("mode", ["forward", "backward_data"])
def test_numpy(mode):
    assert_ok(trial(load(EXAMPLES / "numpy_softmax.py:softmax"), "softmax n=3 c=9 h=2 w=5", mode))


def test_c():
    backend = load(EXAMPLES / "c_fully_connected.py:fully_connected")
    assert_ok(trial(backend, "fully_connected n=5 c=3 h=2 w=4 num_output=19"))


def test_torch_compile(torch):
    backend = load(EXAMPLES / "compiled_gelu.py:activation")
    assert_ok(trial(backend, f"{RELU} activation_mode=gelu"))


def test_triton_in_its_interpreter(torch):
    pytest.importorskip("triton", reason="needs Triton")
    # Triton reads the variable as it is imported, so this takes a process of its own.
    kernel = f"{EXAMPLES}/triton_softmax.py:softmax env.TRITON_INTERPRET=1"
    request = BenchRequest(["softmax n=2 c=9"], {"backend": [kernel], "mode": ["forward"]})
    (row,) = request.measure(Schedule(rounds=1, timed=False), print).rows
    assert (row["status"], row["reason"]) == ("ok", "")


def test_triton_compiles_for_a_gpu(torch, tmp_path, monkeypatch):
    triton = pytest.importorskip("triton", reason="needs Triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    rows = runpy.run_path(EXAMPLES / "triton_softmax.py")["softmax_rows"]
    types = {"x": "*fp16", "y": "*fp16", "length": "i32", "block": "constexpr"}
    source = triton.compiler.ASTSource(rows, types, {"block": 1024})
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    assert triton.compile(source, target).asm["cubin"].startswith(b"\x7fELF")


def test_the_raw_kernel_compiles_for_a_gpu():
    cupy = pytest.importorskip("cupy", reason="needs the wheel cupy-cuda13x")
    kernel, nvrtc = runpy.run_path(EXAMPLES / "cuda_relu.py")["relu"], cupy.cuda.nvrtc
    program = nvrtc.createProgram(kernel.code, "relu.cu", (), ())
    nvrtc.compileProgram(program, ["-arch=compute_90"])
    assert f".entry {kernel.name}(".encode() in nvrtc.getPTX(program)


def test_the_raw_kernel_on_a_pretend_gpu(machine, tmp_path, monkeypatch):
    def raw_kernel(code, name):
        command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "relu.so"]
        subprocess.run(command, input=LAUNCH % code, text=True, check=True)
        launch = ctypes.CDLL(tmp_path / "relu.so").launch

        def kernel(grid, block, arguments):
            pointers = (ctypes.c_void_p(array.data.ptr) for array in arguments[:2])
            launch(*grid, *block, *pointers, ctypes.c_longlong(arguments[2]))
            machine.enqueue(machine.current_stream, name, 40)

        return kernel

    monkeypatch.setattr(fake_cupy, "RawKernel", raw_kernel, raising=False)
    result = trial(
        load(EXAMPLES / "cuda_relu.py:activation", "gpu"), RELU, "forward", "f32", "nhwc"
    )
    assert_ok(result)
    assert set(np.round(result.rounds[0])) == {40}  # the guards' copies are in no sample


def test_asking_cupy_for_a_gpu_is_no_tampering(monkeypatch):
    cuda = pytest.importorskip("cupy", reason="needs the wheel cupy-cuda13x").cuda
    seal = Seal(cuda, cuda.Event)
    cuda.is_available()
    assert not seal.mend()
    monkeypatch.setattr(cuda, "get_elapsed_time", lambda *_: 0)
    assert seal.mend() == "cupy.cuda.get_elapsed_time"


def test_work_on_another_stream_is_caught(machine, tmp_path, monkeypatch):
    source = """
        import cupy

        def kernel(x: cupy.ndarray, y):
            cupy.elsewhere.append(lambda: cupy.maximum(x, 0, out=y))
    """
    monkeypatch.setattr(fake_cupy, "elsewhere", queued := [], raising=False)
    monkeypatch.setattr(fake_cupy.cuda.runtime, "deviceSynchronize", lambda: queued.pop()())
    assert "another stream" in trial(load(written(tmp_path, source), "gpu"), RELU).reason


def test_a_stream_that_runs_ahead_of_ours_is_named(machine, tmp_path):
    """It reads its input too early: the change of that input is queued behind our flushes."""
    source = """
        import cupy

        earlier = []

        def kernel(x: cupy.ndarray, y):
            cupy.maximum(earlier.pop() if earlier else x, 0, out=y)
            earlier.append(x.copy())
    """
    reason = trial(load(written(tmp_path, source), "gpu"), RELU).reason
    assert "another stream than the current one" in reason


def test_a_block_on_another_stream_ends_on_the_timed_one(machine, tmp_path):
    source = """
        import cupy

        def kernel(x: cupy.ndarray, y):
            with cupy.cuda.Stream():
                pass
            cupy.maximum(x, 0, out=y)
    """
    assert_ok(trial(load(written(tmp_path, source), "gpu"), RELU))


def test_a_cupy_stream_that_is_left_current_is_caught(machine, tmp_path):
    source = """
        import cupy

        def kernel(x: cupy.ndarray, y):
            cupy.cuda.Stream().use()
            return lambda: cupy.maximum(x, 0, out=y)
    """
    backend = load(written(tmp_path, source), "gpu")
    assert "leaves another stream current" in trial(backend, RELU).reason
    assert machine.current_stream == backend.device.stream.ptr


def test_a_pytorch_stream_that_is_left_current_is_caught(pretend, tmp_path):
    source = """
        import torch

        def kernel(x: torch.Tensor, n):
            if n == 1:
                torch.cuda.set_stream("another")
            return x.relu()
    """
    module = streamed_module("gpu")
    streams = [module["current_stream"]()]
    switching = {"current_stream": lambda: streams[-1], "set_stream": streams.append}
    pretend("gpu", **module | switching, synchronize=lambda: None)
    backend = load(written(tmp_path, source) + " arrays=torch", "gpu")
    assert "leaves another stream current" in trial(backend, "activation n=1 c=8").reason
    assert_ok(trial(backend, RELU))


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_pytorchs_tensors_and_a_forward_pass_in_the_set_up(torch, tmp_path, precision):
    source = """
        import torch

        def kernel(x: torch.Tensor, w, dy=None, mode=None):
            assert x is None or x.is_contiguous(memory_format=torch.channels_last)
            if mode == "forward":
                return torch.conv2d(x, w)
            w = torch.ones(4, 3, 2, 2, dtype=x.dtype, requires_grad=True)
            y = torch.conv2d(x, w)
            return lambda: torch.autograd.grad(y, w, dy, retain_graph=True)[0]
    """
    backend, layer = load(written(tmp_path, source)), "convolution n=2 c=3 h=5 w=6 num_output=4"
    for mode in ("forward", "backward_weights"):
        assert_ok(trial(backend, f"{layer} kernel_size=2", mode, precision, "nhwc"))


def test_a_subclass_of_tensor_is_lazy(torch, tmp_path):
    source = """
        import torch

        class Lazy(torch.Tensor): ...

        def kernel(x): return x.relu().as_subclass(Lazy)
    """
    assert "lazy" in trial(load(written(tmp_path, source) + " arrays=torch"), RELU).reason
