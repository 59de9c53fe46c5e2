"""Operators that do the work of several, each rewritten as standard nodes.

Most are ONNX Runtime's own, which it writes when it saves an optimised or a quantised model.
Rewritten, such a model gives the same layers as the one that it was made from.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from layermark.core.errors import Unsupported
from layermark.core.tensors import Shape
from layermark.workloads.readers.onnx_nodes.node import MALFORMED, OnnxNode
from layermark.workloads.readers.onnx_nodes.products import SPELLED_OUT
from layermark.workloads.readers.onnx_shapes import LATEST, Rewritten, Tensors

_BLOCKED = "com.microsoft.nchwc"


class _Rewriter:
    """Collects the nodes that replace one. They follow the latest opset, whatever the model's."""

    def __init__(self, node: OnnxNode) -> None:
        self.node, self.result = node, Rewritten([], {})
        self.inputs = [*node.proto.input, *[""] * 12]  # optional ones may be left out
        self.attributes = {a.name: helper.get_attribute_value(a) for a in node.proto.attribute}

    def op(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name, domain = self.node.proto.name, "" if operator == "Constant" else LATEST
        output = f"{self.node.proto.output[0]} part {len(self.result.nodes)}"
        given = list(inputs)
        while given and not given[-1]:
            given.pop()
        node = helper.make_node(operator, given, [output], name, domain=domain, **attributes)
        self.result.nodes.append(node)
        return output

    def constant(self, value: float, like: str) -> str:
        dtype = helper.tensor_dtype_to_np_dtype(self.node.tensors.element_type(like))
        return self.op("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def shaped(self, tensor: str, shape: Shape, like: str) -> str:
        """States a result's shape, where ONNX cannot infer it."""
        element = self.node.tensors.element_type(like)
        self.result.types[tensor] = helper.make_tensor_type_proto(element, shape)
        return tensor

    def shape(self, tensor: str) -> Shape:
        """Of a result whose shape was stated."""
        return tuple(size.dim_value for size in self.result.types[tensor].tensor_type.shape.dim)

    def view(self, tensor: str, shape: Shape, like: str = "") -> str:
        return self.shaped(self.op("Reshape", tensor), shape, like or self.inputs[0])

    def plus(self, tensor: str, addend: str) -> str:
        return self.op("Add", tensor, addend) if addend else tensor

    def without(self, *names: str) -> dict[str, Any]:
        return {key: value for key, value in self.attributes.items() if not key.startswith(names)}

    def finished(self, *results: str) -> Rewritten:
        """Gives the results the names of the node's outputs."""
        names = {old: new for old, new in zip(results, self.node.proto.output, strict=False) if new}
        for node in self.result.nodes:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        types = {names.get(name, name): each for name, each in self.result.types.items()}
        return self.result._replace(types=types)


def rewritten(proto: onnx.NodeProto, tensors: Tensors) -> Rewritten:
    domain = "" if proto.domain == "ai.onnx" else proto.domain
    if rule := _RULES.get(domain, {}).get(proto.op_type):
        try:
            rewriter = _Rewriter(OnnxNode(proto, tensors))
            results = rule(rewriter)
            return rewriter.finished(*([results] if isinstance(results, str) else results))
        except (Unsupported, KeyError, *MALFORMED):
            pass  # it stays as it is, and is listed as skipped
    return Rewritten([proto], {})


def _same(new: _Rewriter) -> str:
    return new.op(new.node.proto.op_type, *new.inputs, **new.attributes)


def _activated(new: _Rewriter, x: str, parameters: list[float]) -> str:
    if not (function := new.node.get("activation")):
        return x
    if function == "Clip":
        return new.op("Clip", x, *(new.constant(each, new.inputs[0]) for each in parameters))
    return new.op(function, x, **dict(zip(("alpha", "beta"), parameters, strict=False)))


def _fused_conv(new: _Rewriter) -> str:
    y = new.plus(new.op("Conv", *new.inputs[:3], **new.without("activation")), new.inputs[3])
    return _activated(new, y, new.node.get("activation_params", []))


def _fused_gemm(new: _Rewriter) -> str:
    y = new.op("Gemm", *new.inputs[:3], **new.without("activation"))
    parameters = (new.node.get(f"activation_{name}") for name in ("alpha", "beta"))
    return _activated(new, y, [each for each in parameters if each is not None])


def _fused_matmul(new: _Rewriter) -> str:
    """The fusion of nodes puts each transposition of the last two axes back into the product."""

    def operand(position: int, letter: str) -> str:
        x, order = new.inputs[position], list(range(len(new.node.shape(position))))
        if new.node.get(f"transBatch{letter}"):
            x = new.op("Transpose", x, perm=[*order[1:-1], 0, order[-1]])
        if new.node.get(f"trans{letter}"):
            x = new.op("Transpose", x, perm=[*order[:-2], order[-1], order[-2]])
        return x

    return new.op("MatMul", operand(0, "A"), operand(1, "B"))


def _quick_gelu(new: _Rewriter) -> str:
    x, alpha = new.inputs[0], new.node.get("alpha", 1.702)
    scaled = x if alpha == 1 else new.op("Mul", x, new.constant(alpha, x))
    return new.op("Mul", x, new.op("Sigmoid", scaled))


def _skip_norm(new: _Rewriter) -> tuple[str, ...]:
    x, skip, scale, *rest = new.inputs
    is_rms = "Simplified" in new.node.proto.op_type
    shift, bias = ("", rest[0]) if is_rms else rest[:2]
    total = new.op("Add", new.plus(x, bias), skip)
    norm = "RMSNormalization" if is_rms else "LayerNormalization"
    return new.op(norm, total, scale, shift, epsilon=new.node.get("epsilon", 1e-12)), "", "", total


def _embed_norm(new: _Rewriter) -> tuple[str, ...]:
    ids, segment_ids, words, positions, segments, scale, shift, mask, position_ids = new.inputs[:9]
    total = new.op("Gather", words, ids)
    total = new.op("Add", total, new.op("Gather", positions, position_ids or ids))
    total = new.plus(total, segments and new.op("Gather", segments, segment_ids))
    y = new.op("LayerNormalization", total, scale, shift, epsilon=new.node.get("epsilon", 1e-12))
    return y, new.view(mask or ids, new.node.shape(0)[:1]), total


def _heads(new: _Rewriter, x: str, length: int, heads: int, width: int) -> str:
    return new.view(x, (new.node.shape(0)[0], heads, length, width // heads))


def _attending(new: _Rewriter, qkv: Sequence[str], v_width: int, mask: str, **keys: Any) -> str:
    """The keys and values may be a cache, so a causal mask ends at the last key."""
    keys = {"is_causal": new.node.get("unidirectional", 0), "alignment": "bottom_right"} | keys
    y = new.op(SPELLED_OUT, *qkv, mask and new.view(mask, (1,)), transB=1, **keys)
    return new.shaped(y, (*new.node.shape(0)[:2], v_width), new.inputs[0])


def _cached(new: _Rewriter, past: str, x: str) -> str:
    return new.op("Concat", past, x, axis=2) if past else x


def _packed_attention(new: _Rewriter) -> str:
    x, weights, bias, mask, past, addend = new.inputs[:6]
    if past or new.node.get("do_rotary"):
        raise Unsupported
    length, heads = new.node.shape(0)[1], new.node.get("num_heads")
    widths = new.node.get("qkv_hidden_sizes", [new.node.shape(1)[1] // 3] * 3)
    packed = new.plus(new.op("MatMul", x, weights), bias)
    qkv = [_heads(new, packed, length, heads, width) for width in widths]
    return _attending(new, qkv, widths[2], mask or addend)


def _multi_head_attention(new: _Rewriter) -> tuple[str, str, str]:
    _, _, _, _, mask, addend, past_k, past_v = new.inputs[:8]
    shapes, heads = [new.node.shape(at) for at in range(3)], new.node.get("num_heads")
    q, k, v = (
        _heads(new, x, shape[1], heads, shape[2]) if len(shape) == 3 else new.view(x, shape)
        for x, shape in zip(new.inputs, shapes, strict=False)
    )
    k, v = _cached(new, past_k, k), _cached(new, past_v, v)
    v_width = shapes[2][-1] * (1 if len(shapes[2]) == 3 else heads)
    return _attending(new, (q, k, v), v_width, mask or addend), k, v


def _group_query_attention(new: _Rewriter) -> tuple[str, str, str]:
    (q, k, v, past_k, past_v), (_, length, width) = new.inputs[:5], new.node.shape(0)
    heads, kv_heads = new.node.get("num_heads"), new.node.get("kv_num_heads")
    size = width // (heads if k else heads + 2 * kv_heads)  # without k, q has all three
    q, k, v = (
        _heads(new, x or q, length, count, count * size)
        for x, count in ((q, heads), (k, kv_heads), (v, kv_heads))
    )
    if new.node.get("do_rotary"):
        interleaved = new.node.get("rotary_interleaved", 0)
        q, k = (
            _rotated(new, x, new.shape(x), new.inputs[7], interleaved=interleaved) for x in (q, k)
        )
    k, v = _cached(new, past_k, k), _cached(new, past_v, v)
    window = max(new.node.get("local_window_size", 0), 0)
    return _attending(new, (q, k, v), heads * size, "", is_causal=1, window=window), k, v


def _packed_product(new: _Rewriter) -> str:
    """MatMulNBits: the weights have 4 or 8 bits, and a scale for each block."""
    x, weights, _, _, _, bias = new.inputs[:6]
    inner, outputs, bits = new.node.get("K"), new.node.get("N"), new.node.get("bits", 4)
    stored = {"weights": f"int{bits}", "group_size": math.gcd(inner, new.node.get("block_size"))}
    y = new.op("MatMul", x, new.view(weights, (inner, outputs)), **stored)
    return new.plus(new.shaped(y, (*new.node.shape(0)[:-1], outputs), x), bias)


def _rotated(new: _Rewriter, x: str, shape: Shape, cosines: str, **attributes: Any) -> str:
    return new.shaped(new.op("RotaryEmbedding", x, cosines, **attributes), shape, new.inputs[0])


def _rotation(new: _Rewriter) -> str:
    return _rotated(new, new.inputs[0], new.node.shape(0), new.inputs[2], **new.attributes)


def _quantised_dynamically(new: _Rewriter) -> tuple[str, str, str]:
    """The extremes of x give the scale and the zero point, by arithmetic on single numbers."""
    x = new.inputs[0]
    scale, least = (new.op(name, x, keepdims=0) for name in ("ReduceMax", "ReduceMin"))
    zero = new.op("Cast", least, to=TensorProto.UINT8)
    return new.op("QuantizeLinear", x, scale, zero), scale, zero


def _integer_product(new: _Rewriter) -> str:
    if new.node.proto.op_type == "DynamicQuantizeMatMul":
        (x, x_scale, x_zero), (_, w, w_scale, w_zero, bias) = (
            _quantised_dynamically(new),
            new.inputs[:5],
        )
    else:
        x, w, x_scale, w_scale, x_zero, w_zero, bias = new.inputs[:7]
    sums = new.op("Cast", new.op("MatMulInteger", x, w, x_zero, w_zero), to=TensorProto.FLOAT)
    return new.plus(new.op("Mul", sums, new.op("Mul", x_scale, w_scale)), bias)


def _between_scales(new: _Rewriter) -> str:
    """QLinearAdd and its like. Each operand comes with its scale and its zero point."""
    operator, given = new.node.proto.op_type.removeprefix("QLinear"), list(new.node.proto.input)
    if new.node.get("channels_last"):
        raise Unsupported
    if operator == "Concat":
        given = given[2:] + given[:2]
    count = (len(given) - 1) // 3
    xs = [new.op("DequantizeLinear", *given[3 * at : 3 * at + 3]) for at in range(count)]
    y = new.op(operator, *xs, **new.without("channels_last", "opset"))
    return new.op("QuantizeLinear", y, *given[3 * count :])


def _quantised_gemm(new: _Rewriter) -> str:
    x, w = (new.op("DequantizeLinear", *new.inputs[at : at + 3]) for at in (0, 3))
    bias, scale, zero = new.inputs[6:9]
    bias = bias and new.op("DequantizeLinear", bias, new.inputs[4])
    y = new.op("Gemm", x, w, bias, **new.attributes)
    return new.op("QuantizeLinear", y, scale, zero) if scale else y


def _reorder(new: _Rewriter) -> str:
    """A copy between plain and blocked channels, which pads them to a whole block."""
    x, y, tensors = new.inputs[0], new.node.proto.output[0], new.node.tensors
    if new.node.get("channels_last"):
        raise Unsupported
    batch, channels, *image = new.node.shape(0)
    for reader in (OnnxNode(each, tensors) for each in tensors.readers[y]):
        if (reader.proto.domain, reader.proto.op_type) == (_BLOCKED, "Conv"):
            channels = reader.shape(1)[1] * reader.get("group", 1)
    return new.op("Identity", new.view(x, (batch, new.node.get("channels", channels), *image)))


_QLINEAR = ("Add", "Mul", "Sigmoid", "LeakyRelu", "Softmax", "Concat")
_RULES: dict[str, dict[str, Callable[[_Rewriter], str | tuple[str, ...]]]] = {
    "": {
        "DynamicQuantizeLinear": _quantised_dynamically,
        "SimplifiedLayerNormalization": lambda new: new.op(
            "RMSNormalization", *new.inputs, **new.attributes
        ),
    },
    "com.microsoft": {
        **dict.fromkeys(("Gelu", "QuantizeLinear", "DequantizeLinear"), _same),
        "BiasGelu": lambda new: new.op("Gelu", new.plus(*new.inputs[:2])),
        "FastGelu": lambda new: new.op("Gelu", new.plus(*new.inputs[:2]), approximate="tanh"),
        "QuickGelu": _quick_gelu,
        "FusedConv": _fused_conv,
        "FusedGemm": _fused_gemm,
        "FusedMatMul": _fused_matmul,
        "SkipLayerNormalization": _skip_norm,
        "SkipSimplifiedLayerNormalization": _skip_norm,
        "EmbedLayerNormalization": _embed_norm,
        "Attention": _packed_attention,
        "MultiHeadAttention": _multi_head_attention,
        "GroupQueryAttention": _group_query_attention,
        "RotaryEmbedding": _rotation,
        "MatMulNBits": _packed_product,
        **dict.fromkeys(("DynamicQuantizeMatMul", "MatMulIntegerToFloat"), _integer_product),
        **{f"QLinear{name}": _between_scales for name in _QLINEAR},
        **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), _between_scales),
        "QGemm": _quantised_gemm,
    },
    _BLOCKED: {
        "Conv": _fused_conv,
        **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _same),
        **dict.fromkeys(("ReorderInput", "ReorderOutput"), _reorder),
    },
}
