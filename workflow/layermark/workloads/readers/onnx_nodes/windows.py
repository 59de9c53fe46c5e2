"""Convolution and pooling."""

from dataclasses import replace

from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Shape
from layermark.layers._windows import Axis
from layermark.workloads.readers.draft import Keys, LayerDraft, axis_keys, tensor_keys, window_keys
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers


def _axes(node: OnnxNode, kernel: Shape, sizes: Shape) -> list[Axis]:
    rank = len(sizes)
    strides, dilations = (node.get(name, [1] * rank) for name in ("strides", "dilations"))
    is_explicit = node.get("auto_pad", "") in ("", "NOTSET")
    pads = node.get("pads", [0] * 2 * rank) if is_explicit else [0] * 2 * rank
    if {len(kernel), len(strides), len(dilations), len(pads) / 2} != {rank} or min(strides) < 1:
        raise BadInput("its kernel, strides, dilations and pads do not fit its input")
    return list(map(Axis, sizes, kernel, strides, pads[:rank], pads[rank:], dilations))


def _padded(node: OnnxNode, axes: list[Axis]) -> list[Axis]:
    if (auto_pad := node.get("auto_pad", "NOTSET")).startswith("SAME"):
        axes = [axis.same() for axis in axes]
    is_lower = auto_pad == "SAME_LOWER"
    return [replace(a, pad=a.pad_end, pad_end=a.pad) if is_lower else a for a in axes]


def convolution(node: OnnxNode) -> LayerDraft:
    x, weights, groups = node.shape(0), node.shape(1), node.get("group", 1)
    axes = _axes(node, weights[2:], x[2:])
    keys: Keys = {"groups": groups, "bias": node.has_input(2)}
    if node.operator != "ConvTranspose":
        channels, keys["num_output"], axes = weights[1] * groups, weights[0], _padded(node, axes)
    else:
        axes, extras = _transposed(node, axes)
        channels, keys["num_output"] = weights[0], weights[1] * groups
        keys |= {"conv_mode": "transpose"} | window_keys(output_pad=extras)
    if channels != x[1]:
        raise BadInput(f"its weights are for {channels} channels, but its input has {x[1]}")
    keys |= window_keys(dilation=[axis.dilation for axis in axes])
    return LayerDraft("convolution", tensor_keys(x) | axis_keys(axes) | keys)


def _transposed(node: OnnxNode, axes: list[Axis]) -> tuple[list[Axis], list[int]]:
    """With the output padding. A stated output decides the pads."""
    extras, auto_pad = list(node.get("output_padding", [0] * len(axes))), node.get("auto_pad", "")
    same = [axis.size * axis.stride for axis in axes] if auto_pad.startswith("SAME") else []
    for at, size in enumerate(node.get("output_shape", same)[-len(axes) :]):
        axis = axes[at]
        total = (axis.size - 1) * axis.stride + axis.span + extras[at] - size
        extras[at], total = extras[at] - min(total, 0), max(total, 0)
        first = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        axes[at] = replace(axis, pad=first, pad_end=total - first)
    return axes, extras


def _pooling(node: OnnxNode) -> LayerDraft:
    x = node.shape(0)
    axes = _padded(node, _axes(node, node.get("kernel_shape", ()), x[2:]))
    if any(axis.dilation > 1 for axis in axes):
        raise Unsupported("Layermark's pooling has no dilation")
    keys: Keys = {"pool_mode": _pool_mode(node)}
    if node.get("ceil_mode") and not node.get("auto_pad", "").startswith("SAME"):
        keys["pad_mode"] = "ceil"
    return LayerDraft("pooling", tensor_keys(x) | axis_keys(axes) | keys)


def global_pooling(node: OnnxNode) -> LayerDraft:
    x = node.shape(0)
    keys: Keys = {"pool_mode": _pool_mode(node)}
    return LayerDraft("pooling", tensor_keys(x) | window_keys(kernel_size=x[2:]) | keys)


def _pool_mode(node: OnnxNode) -> str:
    if "Lp" in node.operator:
        if node.get("p", 2) != 2:
            raise Unsupported("Layermark pools by no other norm than L2")
        return "l2_sum"
    if "Max" in node.operator:
        return "max"
    return "avg_include_padding" if node.get("count_include_pad") else "avg_exclude_padding"


READERS: Readers = {
    **dict.fromkeys(("Conv", "ConvTranspose"), convolution),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pooling),
    **dict.fromkeys(("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"), global_pooling),
}
