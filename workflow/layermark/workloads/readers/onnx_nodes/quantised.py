"""Convolutions and products of bytes, and the conversions around them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from onnx import helper

from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import Keys, LayerDraft
from layermark.workloads.readers.model_keys import cast_draft
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers
from layermark.workloads.readers.onnx_nodes.products import product
from layermark.workloads.readers.onnx_nodes.windows import convolution
from layermark.workloads.workload import NoWork

DEQUANTISED_SUMS = "DequantizeSums"  # no operator of the standard: `onnx_quantisation` makes it
_QLINEAR_INPUTS = ("x", "x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero", "b")
_INTEGER_INPUTS = ("x", "w", "x_zero", "w_zero")


def _quantised(
    read: Callable[[OnnxNode], LayerDraft], roles: tuple[str, ...], node: OnnxNode
) -> LayerDraft:
    names = {role: name for role, name in zip(roles, node.proto.input, strict=False) if name}
    operator, tensors = node.operator.removeprefix("QLinear"), node.tensors
    bare = helper.make_node(operator, [names.get(role, "") for role in ("x", "w", "b")], [])
    bare.attribute.extend(node.proto.attribute)
    draft = read(OnnxNode(bare, tensors))
    if draft.kind == "matmul":
        raise Unsupported("Layermark's int8 needs one matrix of weights for all rows")

    def is_zero(role: str) -> bool:
        return not names.get(role) or tensors.is_zero(names[role])

    def is_single(role: str) -> bool:
        return math.prod(node.shape(roles.index(role))) == 1

    shifts = [role for role in ("x_zero", "w_zero", "y_zero") if not is_zero(role)]
    if not all(map(is_single, [*shifts, *names.keys() & {"x_scale", "y_scale"}])):
        raise Unsupported("Layermark's int8 has one zero point a tensor, and one scale for data")
    keys: Keys = {"requantize": "y_scale" in names}
    keys["zero_points"] = "both" if "w_zero" in shifts else "data" if shifts else "none"
    if "y_scale" in names:
        keys["scale_mode"] = "per_tensor" if is_single("w_scale") else "per_channel"
    return replace(draft, keys={**draft.keys, **keys})


def _conversion(node: OnnxNode) -> LayerDraft:
    source, target = (node.dtype(names[0]) for names in (node.proto.input, node.proto.output))
    source = "int32" if node.operator == DEQUANTISED_SUMS else source
    if source == target:
        raise NoWork("it casts a tensor to the type that it has")
    return cast_draft(node.shape(0), source, target, is_scaled="Cast" not in node.operator)


CONVERSIONS: Readers = dict.fromkeys(
    ("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", DEQUANTISED_SUMS), _conversion
)
READERS: Readers = {
    "QLinearConv": partial(_quantised, convolution, _QLINEAR_INPUTS),
    "QLinearConvTranspose": partial(_quantised, convolution, _QLINEAR_INPUTS),
    "QLinearGemm": partial(_quantised, product, _QLINEAR_INPUTS),
    "ConvInteger": partial(_quantised, convolution, _INTEGER_INPUTS),
    "QLinearMatMul": partial(_quantised, product, _QLINEAR_INPUTS),
    "MatMulInteger": partial(_quantised, product, _INTEGER_INPUTS),
}
