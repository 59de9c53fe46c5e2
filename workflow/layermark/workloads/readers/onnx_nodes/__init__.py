"""An ONNX node as one of our layers. Each file reads one family of operators."""

import math
from dataclasses import replace

from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import NO_SUCH_LAYER, LayerDraft
from layermark.workloads.readers.onnx_nodes import (
    movement,
    pointwise,
    products,
    quantised,
    statistics,
    windows,
)
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers
from layermark.workloads.workload import NoWork

# Every exporter writes float32 unless it is told otherwise, so that states no precision.
_PRECISIONS = {"float32": None, "float16": Precision.F16, "bfloat16": Precision.BF16}
_BYTES = ("int8", "uint8")
_VIEWS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_READERS: Readers = quantised.CONVERSIONS | {
    operator: reader
    for family in (movement, pointwise, products, quantised, statistics, windows)
    for operator, reader in family.READERS.items()
}

_OPERATORS = {
    "convolution": ("Conv", "ConvTranspose", "QLinearConv", "QLinearConvTranspose", "ConvInteger"),
    "pooling": tuple(operator for operator in windows.READERS if operator.endswith("Pool")),
    "fully_connected": ("Gemm", "QLinearGemm"),
    "matmul": ("MatMul", "QLinearMatMul", "MatMulInteger"),
    "attention": ("Attention", products.SPELLED_OUT),
    "activation": (*pointwise.FUNCTIONS, "Pow", "PRelu", "Clip", "Gelu"),
    "eltwise": tuple(pointwise.ELTWISE_MODES),
    "reduce": tuple(statistics.REDUCE_MODES),
    "batchnorm": ("BatchNormalization",),
    "layernorm": ("LayerNormalization", "RMSNormalization"),
    "instancenorm": ("InstanceNormalization", "GroupNormalization"),
    "softmax": ("Softmax", "LogSoftmax"),
    "cross_entropy": ("SoftmaxCrossEntropyLoss",),
    "bypass": ("Identity",),
    "rope": ("RotaryEmbedding",),
    "transpose": ("Transpose",),
    "gather": tuple(movement.GATHERS),
    "cast": tuple(quantised.CONVERSIONS),
    **{name.lower(): (name,) for name in ("Concat", "Split", "Pad", "Resize", "Dropout", "LRN")},
}
# The layer type that each operator usually becomes, under which a skipped node is counted.
KINDS = {operator: kind for kind, operators in _OPERATORS.items() for operator in operators}


def draft_of(node: OnnxNode) -> LayerDraft:
    proto, tensors = node.proto, node.tensors
    if tensors.constants.issuperset(proto.output):
        raise NoWork("it works only on constants and shapes")
    if any(attribute.HasField("g") for attribute in proto.attribute):
        raise Unsupported("the layers inside control flow are not read")
    if node.operator in _VIEWS:
        raise NoWork("it moves no data")
    shapes = [tensors.shape(name) for name in (*proto.input, *proto.output) if name]
    if all(shape is not None and math.prod(shape) == 1 for shape in shapes):
        raise NoWork("it computes a single number")
    if all(0 in (tensors.shape(name) or ()) for name in proto.output):
        raise NoWork("it writes no data")
    if node.operator not in _READERS:
        raise Unsupported(NO_SUCH_LAYER)
    node.shape(0)
    draft, dtype = _READERS[node.operator](node), node.dtype(proto.input[0])
    if draft.kind == "cast":
        return draft
    if draft.kind == "gather" or (dtype in _PRECISIONS and node.operator not in quantised.READERS):
        draft = replace(draft, precision=_PRECISIONS.get(dtype))
    elif dtype in _BYTES and node.operator in quantised.READERS:
        return replace(draft, precision=Precision.INT8)
    elif not (dtype in _BYTES and tensors.is_quantised):
        raise Unsupported(f"Layermark does not time it in {dtype}")
    if draft.kind != "gather" and node.dtype(proto.output[0]) in _BYTES:
        return replace(draft, left_out=[*draft.left_out, f"int8 of {node.operator}"])
    return draft
