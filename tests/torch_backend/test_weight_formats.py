"""PyTorch's packed products: the real ones on the CPU, and doubles of CUDA's."""

import pytest

from layermark.core.result import Status
from tests.in_process import measure
from tests.torch_backend.test_cards import PROPERTIES, streamed_module
from tests.torch_backend.test_cards import pretend as pretend

LINEAR = "fully_connected n=3 c=192 num_output=32 bias=true"


def test_int4_is_packed_rightly_across_slices(on_cpu):
    layer = "fully_connected n=2 c=32 num_output=1104 weights=int4"
    result = measure(on_cpu, layer, "inference", "bf16")
    assert (result.status, result.implementation) == (Status.OK, "_weight_int4pack_mm_for_cpu")


@pytest.mark.parametrize(
    ("weights", "function", "edit"),
    [
        ("int8", "_weight_int8pack_mm", lambda x, w, scales: (x, w, scales.flip(0))),
        ("int4", "_weight_int4pack_mm_for_cpu", lambda x, w, g, s: (x, w, g, s.flip(0))),
        ("int4", "_convert_weight_to_int4pack_for_cpu", lambda w, tiles: (w ^ 8, tiles)),
    ],
)
def test_a_wrong_call_comes_out_wrong(on_cpu, torch, monkeypatch, weights, function, edit):
    real = getattr(torch, function)
    monkeypatch.setattr(torch, function, lambda *arguments: real(*edit(*arguments)))
    assert measure(on_cpu, f"{LINEAR} weights={weights}", precision="bf16").status is Status.WRONG


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        ("c=72 weights=int8", "multiples of 16"),
        ("c=64 weights=int8 group_size=32", "one scale for each output"),
        ("c=48 weights=int4", "group_size of 32"),
        ("c=4 h=4 w=4 weights=int8", "follow an image in nchw"),
    ],
)
def test_what_the_kernels_cannot_take_is_refused(on_cpu, layer, reason):
    result = measure(on_cpu, f"fully_connected n=2 num_output=16 {layer}", layout="nhwc")
    assert (result.status, reason in result.reason) == (Status.UNSUPPORTED, True)


@pytest.fixture
def cuda(pretend, torch, monkeypatch):
    """The arguments are held to the rules that PyTorch's meta kernels and its own tests state."""
    int8_on_cpu = torch._weight_int8pack_mm

    def pack(pairs, tiles):
        shape = torch.ops.aten._convert_weight_to_int4pack(pairs.to("meta"), tiles).shape
        assert 4 * shape.numel() == pairs.numel()
        return torch.stack([pairs >> 4, pairs & 15], dim=2).flatten(1)

    def int4(x, w, group, with_zeros):
        scales, zeros = with_zeros.repeat_interleave(group, 0).float().unbind(2)
        return (x.float() @ ((w.T.float() - 8) * scales + zeros)).to(x.dtype)

    def scaled(x, w, by_row, by_output, out_dtype, real=torch._scaled_mm):
        assert (x.stride(1), w.stride(0)) == (1, 1)
        assert (by_row.shape, by_output.shape) == ((len(x), 1), (1, w.shape[1]))
        return real(x, w, by_row, by_output, out_dtype=out_dtype)

    monkeypatch.setattr(torch, "_convert_weight_to_int4pack", pack)
    monkeypatch.setattr(torch, "_weight_int4pack_mm", int4)
    monkeypatch.setattr(torch, "_weight_int8pack_mm", lambda x, *w: int8_on_cpu(x.float(), *w))
    monkeypatch.setattr(torch, "_scaled_mm", scaled)
    return pretend("gpu", **streamed_module("gpu"))


@pytest.mark.parametrize(
    ("weights", "name", "flags"),
    [
        ("int8", "_weight_int8pack_mm+add_", ("reference_kernel",)),
        ("int4", "_weight_int4pack_mm+add_", ()),
        ("fp8_e4m3", "to+_scaled_mm+add_", ("fp8_data",)),
    ],
)
def test_the_calls_on_cuda(cuda, weights, name, flags):
    result = measure(cuda, f"{LINEAR} weights={weights}", "inference", "bf16")
    assert (result.status, result.implementation, result.flags) == (Status.OK, name, flags)


def test_int4_on_cuda_has_tiles_of_eight_outputs(cuda):
    layer = "fully_connected n=2 c=32 weights=int4 num_output="
    assert measure(cuda, f"{layer}24", precision="bf16").status is Status.OK
    assert "multiples of 8" in measure(cuda, f"{layer}20", precision="bf16").reason


@pytest.mark.parametrize(
    ("keys", "major", "reason"),
    [
        ("n=2 c=32 num_output=16 weights=int4", 7, "compute capability 8.0"),
        ("n=1 c=32 num_output=524288 weights=int4", 9, "at most 524,280 outputs"),
        ("n=1048561 c=1 num_output=1 weights=int8", 9, "at most 1,048,560 rows"),
    ],
)
def test_what_cuda_cannot_launch_is_refused(cuda, monkeypatch, keys, major, reason):
    monkeypatch.setitem(PROPERTIES["gpu"], "major", major)
    result = measure(cuda, f"fully_connected {keys}", precision="bf16")
    assert (result.status, reason in result.reason) == (Status.UNSUPPORTED, True)
