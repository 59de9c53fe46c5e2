"""Quantisation in QDQ form, folded as a runtime folds it.

Such a model has only floating-point operators, each between DequantizeLinear and QuantizeLinear
nodes. A runtime runs the three as one operator on bytes.
"""

from collections import defaultdict
from collections.abc import Sequence

import onnx
from onnx import TensorProto, helper

from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Step
from layermark.workloads.readers.onnx_nodes.quantised import DEQUANTISED_SUMS
from layermark.workloads.readers.onnx_shapes import MEASURES, Tensors

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear", "Cast")


def folded(steps: Sequence[Step], tensors: Tensors) -> list[Step]:
    folder = _Folder(steps, tensors)
    kept = [new for at in range(len(steps)) for new in folder.replacement(at)]
    read = {name for s in kept if s.proto.op_type not in MEASURES for name in s.proto.input}
    unread = folder.bypassed - read - tensors.outputs
    return [step for step in kept if not unread.intersection(step.proto.output)]


class _Folder:
    def __init__(self, steps: Sequence[Step], tensors: Tensors) -> None:
        self._steps, self._tensors = steps, tensors
        self._operators = [OnnxNode(step.proto, tensors).operator for step in steps]
        self._readers: dict[str, list[int]] = defaultdict(list)
        self._dequantised: dict[str, Step] = {}
        self._absorbed: set[int] = set()
        self.bypassed: set[str] = set()  # dequantised tensors whose reader now takes the bytes
        for at, (step, operator) in enumerate(zip(steps, self._operators, strict=True)):
            for name in step.proto.input if operator not in MEASURES else ():
                self._readers[name].append(at)
            if operator == "DequantizeLinear" and step.proto.input:
                self._dequantised |= dict.fromkeys(step.proto.output, step)

    def replacement(self, at: int) -> list[Step]:
        step, operator = self._steps[at], self._operators[at]
        data = [name for name in step.proto.input if name not in self._tensors.constants]
        if at in self._absorbed:
            return []
        if operator in (*_CONVERSIONS, *MEASURES, "") or not (data and step.proto.output):
            return [step]
        weights = step.proto.input[1] if operator in _WEIGHTED and step.proto.input[1:] else ""
        if weights in self._dequantised and weights not in data:
            if self._is_of_bytes(step.proto.input[0]) and self._is_of_bytes(weights):
                return self._in_int8(at)
            return [self._with_stored_weights(step, self._dequantised[weights].proto)]
        end = self._only_reader(at, "QuantizeLinear")
        if end is None or not all(map(self._is_of_bytes, data)):
            return [step]
        inputs = [self._dequantised[n].proto.input[0] if n in data else n for n in step.proto.input]
        return [self._merged(operator, inputs, at, [end])]

    def _with_stored_weights(self, step: Step, dequantiser: onnx.NodeProto) -> Step:
        """Only the weights are quantised, so the product stays in floating point."""
        node, proto = OnnxNode(dequantiser, self._tensors), onnx.NodeProto()
        stored = node.dtype(dequantiser.input[0]).removeprefix("u")
        if "Conv" in step.proto.op_type or stored not in ("int8", "int4"):
            return step._replace(left_out=(f"quantised weights of {step.proto.op_type}",))
        proto.CopyFrom(step.proto)
        keys = {"weights": stored, "group_size": node.get("block_size", 0)}
        proto.attribute.extend(helper.make_attribute(*each) for each in keys.items())
        return step._replace(proto=proto)

    def _is_of_bytes(self, name: str) -> bool:
        source = self._dequantised[name].proto.input[0] if name in self._dequantised else ""
        return self._tensors.element_type(source) in (TensorProto.INT8, TensorProto.UINT8)

    def _only_reader(self, at: int, *operators: str) -> int | None:
        result = self._steps[at].proto.output[0]
        readers = self._readers[result]
        if len(readers) != 1 or result in self._tensors.outputs:
            return None
        proto = self._steps[readers[0]].proto
        is_read = proto.input[0] == result and proto.output
        return readers[0] if is_read and self._operators[readers[0]] in operators else None

    def _in_int8(self, at: int) -> list[Step]:
        """A ReLU or a clip before the quantisation costs nothing: it only moves the saturation."""
        step, clip = self._steps[at], self._only_reader(at, "Relu", "Clip")
        end = self._only_reader(at if clip is None else clip, "QuantizeLinear")
        x, w = ([*self._dequantised[n].proto.input, "", ""][:3] for n in step.proto.input[:2])
        y = [*self._steps[end].proto.input[1:], "", ""][:2] if end is not None else ["", ""]
        later = [] if end is None else [end] if clip is None else [clip, end]
        operator, inputs = f"QLinear{self._operators[at]}", [*x, *w, *y, *step.proto.input[2:]]
        product = self._merged(operator, inputs, at, later)
        if later:
            return [product]
        scaling = helper.make_node(DEQUANTISED_SUMS, step.proto.output, step.proto.output)
        scaling.name = step.proto.name
        return [product, step._replace(proto=scaling)]

    def _merged(self, operator: str, inputs: list[str], at: int, later: list[int]) -> Step:
        step, proto = self._steps[at], onnx.NodeProto()
        proto.CopyFrom(step.proto)
        proto.op_type, proto.input[:] = operator, inputs
        proto.output[0] = self._steps[[at, *later][-1]].proto.output[0]
        bypassed = (self._dequantised.keys() & step.proto.input) - self._tensors.constants
        self.bypassed |= bypassed
        self._absorbed.update(later)
        parts = [step, *map(self._steps.__getitem__, later), *map(self._dequantised.get, bypassed)]
        return Step(proto, frozenset(at for part in parts if part for at in part.origins))
