"""An ONNX node as one of our layers. Each file reads one family of operators."""

from dataclasses import replace

import onnx

from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.core.values import shorten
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
_PRECISIONS: dict[int, Precision | None] = {
    onnx.TensorProto.FLOAT: None,
    onnx.TensorProto.FLOAT16: Precision.F16,
    onnx.TensorProto.BFLOAT16: Precision.BF16,
}
_BYTES: dict[int, Precision | None] = dict.fromkeys(
    (onnx.TensorProto.INT8, onnx.TensorProto.UINT8), Precision.INT8
)
_VIEWS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
_READERS: Readers = {
    operator: reader
    for family in (movement, pointwise, products, quantised, statistics, windows)
    for operator, reader in family.READERS.items()
}

_OPERATORS = {
    "convolution": ("Conv", "ConvTranspose", "QLinearConv", "ConvInteger"),
    "pooling": tuple(operator for operator in windows.READERS if operator.endswith("Pool")),
    "fully_connected": ("Gemm",),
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
    if node.operator not in _READERS:
        raise Unsupported(NO_SUCH_LAYER)
    node.shape(0)
    precisions = _BYTES if node.operator in quantised.READERS else _PRECISIONS
    if (element := tensors.element_type(proto.input[0])) not in precisions:
        name = onnx.TensorProto.DataType.Name(element).lower()
        raise Unsupported(f"Layermark does not time it in {shorten(name)}")
    return replace(_READERS[node.operator](node), precision=precisions[element])
