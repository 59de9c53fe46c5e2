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


def draft_of(node: OnnxNode) -> LayerDraft:
    proto, tensors = node.proto, node.tensors
    if tensors.constants.issuperset(proto.output):
        raise Unsupported("it works only on constants and shapes")
    if any(attribute.HasField("g") for attribute in proto.attribute):
        raise Unsupported("the layers inside control flow are not read")
    if node.operator not in _READERS:
        raise Unsupported("it moves no data" if node.operator in _VIEWS else NO_SUCH_LAYER)
    node.shape(0)
    precisions = _BYTES if node.operator in quantised.READERS else _PRECISIONS
    if (element := tensors.element_type(proto.input[0])) not in precisions:
        name = onnx.TensorProto.DataType.Name(element).lower()
        raise Unsupported(f"Layermark does not time it in {shorten(name)}")
    return replace(_READERS[node.operator](node), precision=precisions[element])
