"""Commands for benchdnn."""

import shlex
from pathlib import Path
from typing import Any

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.values import spell
from layermark.layers.activation import Activation
from layermark.workloads.readers.benchdnn import read_batch
from layermark.workloads.readers.onednn_eltwise import FUNCTIONS
from layermark.workloads.readers.onednn_primitives import (
    ELTWISE_MODES,
    POOL_MODES,
    REDUCE_MODES,
    RESIZE_MODES,
)
from layermark.workloads.readers.onednn_weights import WEIGHT_TYPES
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Workload
from layermark.workloads.writers._base import Writer, plain, sizes, word_for

Options = dict[str, object]

_TAGS = {Layout.NCHW: "abx", Layout.NHWC: "axb", Layout.NC1HWC0: "aBx16b", Layout.ANY: "any"}
_DIRECTIONS = {
    Mode.INFERENCE: "FWD_I",
    Mode.FORWARD: "FWD_D",
    Mode.BACKWARD_DATA: "BWD_D",
    Mode.BACKWARD_WEIGHTS: "BWD_W",
}
_WITH_BIAS = {Mode.FORWARD: "FWD_B", Mode.BACKWARD_WEIGHTS: "BWD_WB"}
_POST_OPS = {"relu": "relu", "relu6": "clip:0:6"}
_ONLY_FORWARD = ("matmul", "eltwise", "reduce", "concat", "bypass")


class Benchdnn(Writer):
    def text(self, item: SourceLayer, case: Case) -> str:
        driver, options, problem = _command(case.layer, case)
        name = plain(item.name) + (f"*{item.count}" if item.count != 1 else "")
        words = (f"--{key}={spell(value)}" for key, value in options.items())
        return shlex.join(["benchdnn", f"--{driver}", "--mode=P", *words, f"{problem}_n{name}"])

    def read(self, text: str, workload: Workload) -> None:
        read_batch(text, workload, Path("/"))


def _command(layer: Any, case: Case) -> tuple[str, Options, str]:
    dtype = "f32" if case.precision is Precision.TF32 else case.precision
    if case.mode not in _DIRECTIONS:
        raise Unsupported(f"there is no {layer.kind}")
    if case.mode.is_backward and layer.kind in _ONLY_FORWARD:
        raise Unsupported(f"there is no {layer.kind} backward")
    direction: Options = {"dir": _DIRECTIONS[case.mode]}
    # Only a layer with weights lets the library choose.
    tag = _TAGS[Layout.NCHW if case.layout is Layout.ANY else case.layout]
    usual = direction | {"dt": dtype, "tag": tag}
    ends: Options = {"sdt": dtype, "ddt": dtype, "stag": tag, "dtag": tag}
    with_weights = usual | ({"dir": "BWD_DW"} if case.mode.is_backward else {})
    shape = sizes(layer.input_shape)
    match layer.kind:
        case "convolution":
            options = _weighted(layer, case, dtype)
            options |= {"attr-post-ops": _POST_OPS[layer.fuse]} if layer.activation else {}
            groups = f"g{layer.groups}" if layer.groups > 1 else ""
            problem = f"{groups}{_input(layer)}_oc{layer.num_output}{_windows(layer)}"
            return "deconv" if layer.is_transposed else "conv", options, problem
        case "fully_connected" if layer.weights != "same":  # which the inner product lacks
            options = _stored_weights(layer, case, dtype) | (
                {"bia-dt": dtype} if layer.bias else {}
            )
            return (
                "matmul",
                options,
                f"{layer.n}x{layer.features}:{layer.features}x{layer.num_output}",
            )
        case "fully_connected":
            return "ip", _weighted(layer, case, dtype), f"{_input(layer)}_oc{layer.num_output}"
        case "pooling":
            word = word_for(POOL_MODES, layer, "pool_mode")
            return "pool", usual | {"alg": word}, _input(layer) + _windows(layer)
        case "lrn":
            keys = {"ls": layer.local_size, "alpha": layer.alpha, "beta": layer.beta, "k": layer.k}
            problem = _input(layer) + "".join(f"_{key}{spell(v)}" for key, v in keys.items())
            return (
                "lrn",
                usual | {"alg": "ACROSS" if layer.is_across_channels else "WITHIN"},
                problem,
            )
        case "batchnorm":
            flags = {"flags": "GCH" if case.mode is Mode.INFERENCE else "CH"}
            return "bnorm", with_weights | flags, f"{_input(layer)}_eps{spell(layer.epsilon)}"
        case "instancenorm":
            problem = f"g{layer.c}{_input(layer)}_eps{spell(layer.epsilon)}"
            return "gnorm", with_weights | {"flags": "CH"}, problem
        case "layernorm":
            flags = {"flags": "CH" if layer.is_centred else "CM"}
            return "lnorm", with_weights | flags, sizes((layer.n, layer.population))
        case "activation":
            return "eltwise", usual | _function(layer), shape
        case "softmax":
            algorithm = "LOGSOFTMAX" if layer.softmax_algo == "log" else "SOFTMAX"
            return (
                "softmax",
                direction | ends | {"axis": layer.summed_axes[0], "alg": algorithm},
                shape,
            )
        case "eltwise":
            ends |= {"sdt": ":".join([dtype] * layer.num_inputs)}
            if layer.num_inputs > 2 and layer.eltwise_mode == "sum":
                return "sum", ends, shape
            if layer.num_inputs > 2:
                raise Unsupported(f"num_inputs={layer.num_inputs}")
            ends |= {"stag": f"{tag}:{tag}", "alg": word_for(ELTWISE_MODES, layer, "eltwise_mode")}
            return "binary", ends, ":".join(sizes(layer.shape_of(name)) for name in layer.operands)
        case "reduce":
            word, power = word_for(REDUCE_MODES, layer, "reduce_mode")
            ends |= {"alg": word} | ({"p": power} if power else {})
            return "reduction", ends, f"{shape}:{sizes(layer.output_shape)}"
        case "concat":
            return (
                "concat",
                ends | {"axis": layer.axis_index},
                ":".join(map(sizes, layer.part_shapes)),
            )
        case "resize":
            options = direction | {"sdt": dtype, "ddt": dtype, "tag": tag}
            options["alg"] = word_for(RESIZE_MODES, layer, "resize_mode")
            outputs = zip(layer.image_keys, layer.output_shape[2:], strict=True)
            return (
                "resampling",
                options,
                _input(layer) + "".join(f"_o{a}{size}" for a, size in outputs),
            )
        case "bypass":
            return "reorder", ends | {"stag": _TAGS.get(layer.source_layout, tag)}, shape
        case "matmul":
            left, right, _ = layer.product(case.mode)
            source, weights = ("abdc" if each.is_transposed else "abcd" for each in (left, right))
            options = {"dt": dtype, "stag": source, "wtag": weights, "dtag": "abcd"}
            options |= (
                _math(case) if layer.weights == "same" else _stored_weights(layer, case, dtype)
            )
            return "matmul", options, f"{sizes(left.shape)}:{sizes(right.shape)}"
    raise Unsupported(f"there is no {layer.kind}")


def _function(layer: Activation) -> Options:
    modes = {function: function.activation_mode for function in FUNCTIONS}
    _, algorithm, alpha, beta = word_for(modes, layer, "activation_mode")
    values: dict[object, object] = {"coef": layer.coefficient, "offset": layer.offset, None: 0}
    return {"alg": algorithm, "alpha": values.get(alpha, alpha), "beta": values.get(beta, beta)}


def _math(case: Case) -> Options:
    return {"attr-fpmath": "tf32"} if case.precision is Precision.TF32 else {}


def _weighted(layer: Any, case: Case, dtype: str) -> Options:
    """`--bia-dt` is newer than the directions with a bias, so it is the second choice."""
    direction = (layer.bias and _WITH_BIAS.get(case.mode)) or _DIRECTIONS[case.mode]
    options: Options = {"dir": direction, "dt": dtype}
    options |= {"bia-dt": "f32"} if layer.bias and case.mode not in _WITH_BIAS else {}
    options |= _int8(layer) if case.precision is Precision.INT8 else {}
    return options | dict.fromkeys(("stag", "dtag"), _TAGS[case.layout]) | _math(case)


def _stored_weights(layer: Any, case: Case, dtype: str) -> Options:
    word, (inner,) = word_for(WEIGHT_TYPES, layer, "weights"), layer.inner_sizes
    scales_type = case.inputs["w_scale"].format_in(case.precision).element
    group = layer.group_size or inner
    if layer.kind == "matmul":  # each product of its batch has scales of its own
        scales = f"per_tensor:{scales_type}:{group}x1"
    else:
        scales = f"per_ocic:{scales_type}:{group}x1" if group < inner else f"per_oc:{scales_type}"
    options: Options = {"dt": f"{dtype}:{word}:{dtype}", "attr-scales": f"wei:{scales}"}
    if layer.weights.startswith("fp8"):
        return options | _math(case)
    mode = "strict" if case.precision is Precision.F32 else case.precision
    return options | {"attr-fpmath": f"{mode}:true"}


def _int8(layer: Any) -> Options:
    options: Options = {"dt": f"u8:s8:{'s8' if layer.requantize else 's32'}"}
    if layer.requantize:
        is_single = layer.scale_mode == "per_tensor"
        options["attr-scales"] = "wei:common:0.125" if is_single else "wei:per_oc"
    points = zip(("src", "wei", "dst"), layer.in_int8.zero, strict=True)
    listed = "+".join(f"{role}:common:{point}" for role, point in points if point)
    # oneDNN's inner product takes none.
    return options | (
        {"attr-zero-points": listed} if listed and layer.kind == "convolution" else {}
    )


def _input(layer: Any) -> str:
    return f"mb{layer.n}ic{layer.c}" + "".join(f"i{a}{getattr(layer, a)}" for a in layer.image_keys)


def _windows(layer: Any) -> str:
    return "".join(
        f"_o{name}{output}k{name}{axis.kernel}s{name}{axis.stride}p{name}{axis.pad}"
        + (f"d{name}{axis.dilation - 1}" if axis.dilation > 1 else "")
        for name, output, axis in zip(
            layer.image_keys, layer.output_shape[2:], layer.axes, strict=True
        )
    )
