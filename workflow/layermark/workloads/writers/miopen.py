"""Commands for MIOpenDriver."""

import io
from pathlib import Path
from typing import Any

from layermark.core.axes import Layout, Mode
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.values import spell
from layermark.workloads.readers.miopen import (
    ACTIVATIONS,
    ELTWISE_MODES,
    MOST_PARTS,
    POOL_MODES,
    PRECISIONS,
    REDUCE_MODES,
    SOFTMAX_ALGOS,
    MiopenScanner,
)
from layermark.workloads.readers.scanning import read_calls
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Workload
from layermark.workloads.writers._base import Writer, sizes, word_for

Flags = dict[str, object]

# Each flag, and the key that it takes.
_IMAGE = "-n n -c c -H h -W w"
_CONVOLUTION = (
    f"{_IMAGE} -k num_output -y kernel_size_h -x kernel_size_w -p pad_h -q pad_w -u stride_h "
    "-v stride_w -l dilation_h -j dilation_w -g groups"
)
_CONVOLUTION_DEPTH = (
    "--in_d d --fil_d kernel_size_d --pad_d pad_d --conv_stride_d stride_d --dilation_d dilation_d"
)
_POOLING = "-y kernel_size_h -x kernel_size_w -p pad_h -q pad_w -v stride_h -u stride_w"
_POOLING_DEPTH = "-Z kernel_size_d -o pad_d -s stride_d"

_SUFFIXES = {precision: suffix for suffix, precision in PRECISIONS.items()}
_TYPES = {  # beside f32; the other operations have fp16
    **{
        name: ["fp16", "bfp16"]
        for name in ("bnorm", "layernorm", "t5layernorm", "groupnorm", "cat")
    },
    "conv": ["fp16", "bfp16", "int8"],
    "tensorop": [],
}
_ONLY_FORWARD = ("matmul", "instancenorm", "eltwise", "reduce", "concat")


class Miopen(Writer):
    def text(self, item: SourceLayer, case: Case) -> str:
        operation, flags = _command(case.layer, case)
        suffix = _SUFFIXES.get(case.precision, "")
        if suffix and suffix not in _TYPES.get(operation, ["fp16"]):
            raise Unsupported(f"there is no {operation} in {case.precision}")
        suffix += "fp32" if suffix and operation == "bnorm" else ""
        words = (f"{flag} {spell(value)}" for flag, value in flags.items())
        return " ".join(["MIOpenDriver", operation + suffix, *words, "-t 1"])

    def read(self, text: str, workload: Workload) -> None:
        read_calls(io.StringIO(text), workload, Path(), [MiopenScanner])


def _flags(layer: Any, table: str) -> Flags:
    words = table.split()
    return {flag: getattr(layer, key) for flag, key in zip(words[::2], words[1::2], strict=True)}


def _command(layer: Any, case: Case) -> tuple[str, Flags]:
    image = layer.image_keys.upper()
    layout = f"N{image}C" if case.layout is Layout.NHWC else f"NC{image}"
    direction: Flags = {"-F": 2 if case.mode.is_backward else 1}
    is_plain_norm = layer.kind == "layernorm" and layer.is_centred
    if case.mode.is_backward and (layer.kind in _ONLY_FORWARD or is_plain_norm):
        raise Unsupported(f"there is no {layer.kind} backward")
    match layer.kind:
        case "convolution":
            return "conv", _convolution(layer, case.mode, layout)
        case "pooling":
            flags: Flags = {"--input": f"{sizes(layer.input_shape)},{layout}"}
            flags |= _flags(layer, f"{_POOLING} {_POOLING_DEPTH if layer.d else ''}")
            return "pool", flags | {"-m": word_for(POOL_MODES, layer, "pool_mode")} | direction
        case "batchnorm":
            flags = _flags(layer, f"{_IMAGE} {'-D d' if layer.d else ''}")
            flags |= {"-m": int(layer.is_spatial), "--layout": layout}
            flags["--forw"] = {Mode.FORWARD: 1, Mode.INFERENCE: 2}.get(case.mode, 0)
            flags |= {"-b": int(case.mode.is_backward), "-s": int(layer.save_intermediates)}
            return "bnorm", flags | {"-r": 1}
        case "activation":
            flags = _flags(layer, f"{_IMAGE} {'-A coefficient' if layer.coefficient else ''}")
            if layer.activation_mode == "pow":
                flags |= {"-A": 0, "-B": 1, "-G": layer.coefficient}
            flags["-m"] = word_for(ACTIVATIONS, layer, "activation_mode")
            return "activ", flags | direction
        case "bypass":
            return "activ", _flags(layer, _IMAGE) | {"-m": 0} | direction
        case "lrn":
            flags = _flags(layer, f"{_IMAGE} -N local_size -A alpha -B beta -K k")
            return "lrn", flags | {
                "-m": "cross" if layer.is_across_channels else "within"
            } | direction
        case "softmax":
            flags = _flags(layer, _IMAGE) | {"-a": word_for(SOFTMAX_ALGOS, layer, "softmax_algo")}
            return "softmax", flags | {"-m": int(layer.softmax_mode == "channel")} | direction
        case "layernorm":
            flags = {"-X": sizes((layer.n, layer.population)), "-e": layer.epsilon} | direction
            if layer.is_centred:
                return "layernorm", flags | {"-o": 1, "-m": 1}
            return "t5layernorm", flags | {"-m": 5}
        case "instancenorm":
            flags = _flags(layer, f"{_IMAGE} -g c -e epsilon")
            return "groupnorm", flags | {"-D": layer.d or 0, "-m": 1} | direction
        case "eltwise":
            operation = word_for(ELTWISE_MODES, layer, "eltwise_mode")
            return "tensorop", _flags(layer, _IMAGE) | {"-o": operation}
        case "reduce":
            flags = {"-D": sizes(layer.input_shape, ","), "-R": sizes(layer.reduced_axes, ",")}
            return "reduce", flags | {"-O": word_for(REDUCE_MODES, layer, "reduce_mode"), "-I": 0}
        case "concat":
            parts = enumerate(layer.part_shapes[:MOST_PARTS], 1)
            flags = {f"--input{number}": sizes(part) for number, part in parts}
            return "cat", flags | {"-d": layer.axis_index}
        case "matmul":
            left, right, _ = layer.product(case.mode)
            flags = {"-b": layer.n * layer.c, "-m": left.shape[-2], "-k": left.shape[-1]}
            flags |= {"-n": layer.num_output, "-u": int(left.is_transposed)}
            return "gemm", flags | {"-v": int(right.is_transposed)}
    raise Unsupported(f"there is no {layer.kind}")


def _convolution(layer: Any, mode: Mode, layout: str) -> Flags:
    flags = _flags(layer, _CONVOLUTION)
    if layer.d:
        flags |= _flags(layer, _CONVOLUTION_DEPTH) | {"--spatial_dim": 3}
    if layer.is_transposed:
        extras = zip(layer.image_keys, layer.along_axes("output_pad"), strict=True)
        flags |= {f"--trans_output_pad_{axis}": extra for axis, extra in extras}
    if layout.endswith("C"):
        flags |= dict.fromkeys(("--in_layout", "--fil_layout", "--out_layout"), layout)
    flags |= {"-b": 1} if layer.bias else {}
    mask = {Mode.BACKWARD_DATA: 2, Mode.BACKWARD_WEIGHTS: 4}.get(mode, 1)
    return flags | {"-m": "trans" if layer.is_transposed else "conv", "-F": mask}
