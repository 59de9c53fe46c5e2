"""Weight-only formats, by PyTorch's packed and scaled products. Packing is not timed."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting
from layermark.backends.torch._tensors import from_numpy
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array

_INT4_GROUPS = (32, 64, 128, 256)
_MOST_BLOCKS = 65535  # along the second and third axes of a kernel's grid


class PackedProduct(NamedTuple):
    name: str
    multiply: Callable[[Tensor], Tensor]  # takes a contiguous x, of [rows, inputs]
    flags: tuple[str, ...] = ()


def packed_product(
    weights: str, w: Array, scales: Array, rows: int, setting: CallSetting
) -> PackedProduct:
    """x times the transpose of `w`, of [outputs, inputs], with `scales`, of [outputs, groups].

    x has at most so many `rows`.
    """
    if setting.device not in ("cpu", "gpu"):
        raise Unsupported("this backend has weight-only formats on the CPU and on CUDA")
    if weights != "int4" and scales.shape[1] > 1:
        raise Unsupported(f"PyTorch's {weights} weights have one scale for each output")
    if setting.device == "gpu" and "int" in weights and rows > (most := 16 * _MOST_BLOCKS):
        raise Unsupported(f"on a GPU, PyTorch's {weights} weights take at most {most:,} rows")
    product = {"int8": _int8, "int4": _int4}.get(weights, _fp8)

    def placed(array: Array) -> Tensor:
        contiguous = torch.contiguous_format
        return from_numpy(array).to(setting.address, copy=True, memory_format=contiguous)

    return product(placed(w), placed(scales), setting)


def _int8(w: Tensor, scales: Tensor, setting: CallSetting) -> PackedProduct:
    if setting.device == "cpu" and w.shape[1] % 16:  # it does not check, and reads past a row
        raise Unsupported("PyTorch's int8 weights need inputs in multiples of 16")
    scales, multiply = scales.flatten(), torch._weight_int8pack_mm
    if setting.device == "cpu":
        return PackedProduct(
            "_weight_int8pack_mm", lambda x: multiply(x, w, scales), _loop(setting)
        )
    scales = scales.float()  # CUDA's kernel works in f32, and would convert them in every call
    flags = ("reference_kernel",)  # it is a plain loop, with one thread for each output
    return PackedProduct("_weight_int8pack_mm", lambda x: multiply(x, w, scales).to(x.dtype), flags)


def _int4(w: Tensor, scales: Tensor, setting: CallSetting) -> PackedProduct:
    (outputs, inputs), on_cpu = w.shape, setting.device == "cpu"
    if (group := inputs // scales.shape[1]) not in _INT4_GROUPS:
        raise Unsupported("PyTorch's int4 weights need a group_size of 32, 64, 128 or 256")
    if outputs % (tile := 16 if on_cpu or torch.version.hip else 8):
        raise Unsupported(f"PyTorch's int4 weights need outputs in multiples of {tile}")
    # PyTorch's weight is (stored - 8) * scale + zero.
    with_zeros = torch.stack([scales.T, torch.zeros_like(scales.T)], dim=2).contiguous()
    if on_cpu:
        name, packed = "_weight_int4pack_mm_for_cpu", _int4_for_cpu(w)
    elif setting.precision is not Precision.BF16:
        raise Unsupported("on a GPU, PyTorch's int4 weights are for bf16")
    elif torch.cuda.get_device_properties(setting.address).major < 8:
        raise Unsupported("PyTorch's int4 weights need a GPU of compute capability 8.0")
    elif outputs > (most := tile * _MOST_BLOCKS):
        raise Unsupported(f"on a GPU, PyTorch's int4 weights have at most {most:,} outputs")
    else:
        unsigned = (w + 8).view(torch.uint8)
        tiles = next(count for count in (8, 4, 2) if inputs % (16 * count) == 0)
        pairs = unsigned[:, ::2] << 4 | unsigned[:, 1::2]
        name, packed = "_weight_int4pack_mm", torch._convert_weight_to_int4pack(pairs, tiles)
    multiply = getattr(torch, name)
    flags = _loop(setting) if on_cpu else ()
    return PackedProduct(name, lambda x: multiply(x, packed, group, with_zeros), flags)


def _int4_for_cpu(w: Tensor) -> Tensor:
    """In slices, each of whole blocks of 64 outputs, since it takes 32 bits for each weight."""
    pack = torch._convert_weight_to_int4pack_for_cpu
    return torch.cat([pack(rows.int() + 8, 1) for rows in w.split(1024)])


def _fp8(w: Tensor, scales: Tensor, setting: CallSetting) -> PackedProduct:
    """Both factors of a scaled product are in fp8, so each call rounds x to e4m3 first."""
    if setting.device == "cpu":
        raise Unsupported("on the CPU, PyTorch unpacks fp8 weights and runs a plain product")
    if setting.precision is not Precision.BF16 or w.shape[0] % 16 or w.shape[1] % 16:
        raise Unsupported("PyTorch's fp8 weights are for bf16, and sizes in multiples of 16")
    if w.dtype is not torch.float8_e4m3fn:
        raise Unsupported("PyTorch has a scale for each output only with fp8_e4m3 weights")
    card = torch.cuda.get_device_properties(setting.address)
    if torch.version.hip or (card.major, card.minor) < (8, 9):
        raise Unsupported("PyTorch's fp8 weights need an NVIDIA GPU of compute capability 8.9")
    by_output = scales.view(1, -1)
    by_row = cache(lambda rows: by_output.new_ones(rows, 1))

    def multiply(x: Tensor) -> Tensor:
        return torch._scaled_mm(x.to(w.dtype), w.T, by_row(len(x)), by_output, out_dtype=x.dtype)

    return PackedProduct("to+_scaled_mm", multiply, ("fp8_data",))


def _loop(setting: CallSetting) -> tuple[str, ...]:
    """On x86, only bf16 has vectorised kernels. The others are plain loops."""
    is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    return ("reference_kernel",) if is_x86 and setting.precision is not Precision.BF16 else ()
