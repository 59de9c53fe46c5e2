"""Cards, with doubles of PyTorch's device modules. The tensors stay on the CPU."""

import ctypes
import re
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from layermark.backends import backend_type
from layermark.backends._shared.torch_devices import DEVICES, Card
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from layermark.devices.base import Budget
from tests.cuda import wheels
from tests.in_process import measure

LAYER = "convolution n=2 c=4 h=7 w=6 num_output=8 kernel_size=3"
SHARED = {"name": "Pretend", "total_memory": 1 << 34, "uuid": "u"}
PROPERTIES = {
    "gpu": {"multi_processor_count": 132, "L2_cache_size": 1 << 20, "major": 9, "minor": 0}
    | {"gcnArchName": "", "pci_domain_id": 0, "pci_bus_id": 59, "pci_device_id": 0},
    "xpu": {"gpu_eu_count": 448, "last_level_cache_size": 1 << 20},
    "npu": {"cube_core_num": 24, "L2_cache_size": 1 << 20},
}
STEP_MS = 0.25


def streamed_module(kind):
    """Its clock advances by one step at each event, whatever the host's does."""
    clock = iter(range(1 << 30))

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self, stream):
            self.at = next(clock)

        def query(self):
            return False

        def elapsed_time(self, later):
            return STEP_MS * (later.at - self.at)

    return {
        "Event": Event,
        "current_stream": lambda: SimpleNamespace(synchronize=lambda: None),
        "get_device_properties": lambda _: SimpleNamespace(**SHARED, **PROPERTIES[kind]),
        "mem_get_info": lambda _: (1 << 33, 1 << 34),
        "set_device": lambda _: None,
        "memory_reserved": lambda _: 1 << 32,
        "set_per_process_memory_fraction": lambda *_: None,
    }


@pytest.fixture
def pretend(torch, monkeypatch):
    """`monkeypatch` refuses a name that the real module lacks."""
    monkeypatch.setattr(Card, "address", "cpu")
    monkeypatch.setattr(Card, "budget", Budget(0, 0.001, 0.005))
    monkeypatch.setattr(Card, "_flusher", lambda *_: lambda: None)

    def card(kind, **functions):
        module = getattr(torch, DEVICES[kind].module_name)
        common = {"is_available": lambda: True, "device_count": lambda: 1, "empty_cache": lambda: 0}
        for name, function in (common | functions).items():
            monkeypatch.setattr(module, name, function, raising=kind != "npu")
        return backend_type("torch").on(kind, 0)

    return card


@pytest.fixture
def ascend(torch, monkeypatch):
    """What the plug-in adds to PyTorch."""
    settings = {name: SimpleNamespace() for name in ("conv", "matmul", "config")}
    monkeypatch.setattr(torch, "npu", SimpleNamespace(**settings), raising=False)
    monkeypatch.setitem(sys.modules, "torch_npu", SimpleNamespace(__version__="2", __file__="x"))
    return torch.npu


@pytest.mark.parametrize("kind", PROPERTIES)
@pytest.mark.usefixtures("ascend")
def test_a_card_is_timed_by_its_own_events(pretend, kind):
    backend = pretend(kind, **streamed_module(kind))
    result = measure(backend, LAYER, timed=True)
    assert (result.status, set(*result.rounds)) == (Status.OK, {1000 * STEP_MS})
    assert backend.device.describe()["cores"] == next(iter(PROPERTIES[kind].values()))
    assert ("torch_npu" in backend.libraries) == (kind == "npu")


def test_apples_samples_end_when_the_device_does(pretend, monkeypatch):
    now = [0]
    monkeypatch.setattr("time.perf_counter_ns", lambda: now[0])
    memory = {"recommended_max_memory": lambda: 1 << 34, "driver_allocated_memory": lambda: 0}
    backend = pretend("mps", synchronize=lambda: now.insert(0, now[0] + 70_000), **memory)
    result = measure(backend, LAYER, timed=True)
    assert (result.status, set(*result.rounds)) == (Status.OK, {70})


@pytest.mark.parametrize(("precision", "setting"), [("tf32", "tf32"), ("f32", "ieee")])
def test_f32_is_never_tf32_on_nvidias(pretend, torch, precision, setting):
    assert (
        measure(pretend("gpu", **streamed_module("gpu")), LAYER, precision=precision).status == "ok"
    )
    backends = torch.backends
    assert (backends.cudnn.conv.fp32_precision, backends.cuda.matmul.fp32_precision) == (
        setting,
    ) * 2
    # A user's kernel, or torch.compile within it, may read the older switches.
    is_tf32 = precision == "tf32"
    assert backends.cudnn.allow_tf32 == backends.cuda.matmul.allow_tf32 == is_tf32
    assert torch.get_float32_matmul_precision() == ("high" if is_tf32 else "highest")


def test_tf32_is_refused_where_it_is_switched_off(pretend, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    result = measure(pretend("gpu", **streamed_module("gpu")), LAYER, precision="tf32")
    assert (result.status, "NVIDIA_TF32_OVERRIDE" in result.reason) == (Status.UNSUPPORTED, True)


def test_a_card_that_a_partner_holds_exclusively_is_out_of_memory(pretend):
    def refuse(_):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")

    result = measure(pretend("gpu", **streamed_module("gpu") | {"set_device": refuse}), LAYER)
    assert (result.status, "exclusive" in result.reason) == (Status.OUT_OF_MEMORY, True)


def test_pytorch_records_the_file_of_its_cudnn(pretend):
    ctypes.CDLL(wheels.cudnn_library())
    path = pretend("gpu", **streamed_module("gpu")).libraries["cudnn"].path
    assert Path(path).samefile(wheels.cudnn_library())


def test_pytorch_is_held_to_the_memory_of_the_card(pretend):
    limits = []
    noting = {"set_per_process_memory_fraction": lambda *given: limits.append(given)}
    measure(pretend("gpu", **streamed_module("gpu") | noting), LAYER)
    assert limits[0] == (0.75, 0)


def test_a_profiled_backward_pass_launches_from_the_thread_that_has_the_range(pretend, torch):
    marks = {"nvtx": SimpleNamespace(range=nullcontext), "synchronize": lambda: None}
    device, seen = pretend("gpu", **streamed_module("gpu"), **marks).device, []
    is_threaded = torch.autograd.is_multithreading_enabled
    device.marked_call(lambda: seen.append(is_threaded()), name="case", cold=True)
    assert (seen, is_threaded()) == ([False], True)


@pytest.mark.parametrize(
    ("keys", "mode", "precision", "status"),
    [
        ("scale_factor=4", "backward_data", "bf16", Status.UNSUPPORTED),
        ("d=2 scale_factor=2", "backward_data", "f16", Status.UNSUPPORTED),
        ("scale_factor=2", "backward_data", "bf16", Status.OK),
        ("scale_factor=4", "backward_data", "f32", Status.OK),
        ("scale_factor=4", "forward", "bf16", Status.OK),
    ],
)
def test_a_gradient_summed_in_half_precision_is_refused(pretend, keys, mode, precision, status):
    layer = f"resize n=1 c=2 h=4 w=4 resize_mode=bilinear {keys}"
    result = measure(pretend("gpu", **streamed_module("gpu")), layer, mode, precision)
    assert result.status is status, result.reason


def test_f32_is_never_hf32_on_an_ascend(pretend, ascend):
    assert measure(pretend("npu", **streamed_module("npu")), LAYER).status is Status.OK
    assert (ascend.conv.allow_hf32, ascend.matmul.allow_hf32) == (False, False)


@pytest.mark.parametrize(("kind", "name"), [("gpu", "Cuda"), ("xpu", "Xpu")])
def test_the_doubles_properties_are_those_that_pytorch_declares(torch, kind, name):
    stubs = Path(torch.__file__).with_name("_C").joinpath("__init__.pyi").read_text()
    (body,) = re.findall(rf"class _{name}DeviceProperties:\n((?: .*\n)+)", stubs)
    undeclared = (SHARED | PROPERTIES[kind]).keys() - set(re.findall(r"(\w+):", body))
    assert undeclared <= {"pci_domain_id", "pci_bus_id", "pci_device_id"}


def test_a_plug_in_is_imported_only_for_its_own_device(torch, monkeypatch, tmp_path):
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    assert list(backend_type("torch")().libraries) == ["torch"]
    with pytest.raises(Unavailable, match=r"torch_npu cannot be loaded: libhccl\.so"):
        backend_type("torch").on("npu", 0)


def test_a_card_that_is_not_there_is_unavailable(pretend):
    with pytest.raises(Unavailable, match="finds no xpu device"):
        pretend("xpu", is_available=lambda: False)
    with pytest.raises(Unavailable, match="there is no xpu:0: 0 visible"):
        pretend("xpu", device_count=lambda: 0)
