"""What works element by element: activations, dropout, and arithmetic."""

import math

from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import (
    LayerDraft,
    activation_keys,
    clip_keys,
    eltwise_keys,
    tensor_keys,
)
from layermark.workloads.readers.model_keys import binary_keys
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers

# Our function, and its coefficient unless the attribute alpha gives another.
FUNCTIONS: dict[str, tuple[str, float | None]] = {
    **{name: (name.lower(), None) for name in ("Relu", "Sigmoid", "Tanh", "Abs", "Exp", "Log")},
    **{name: (name.lower(), None) for name in ("Sin", "Cos", "HardSwish")},
    "Softplus": ("soft_relu", None),
    "Softsign": ("softsign", None),
    "Selu": ("selu", None),
    "Swish": ("silu", None),
    "Elu": ("elu", 1),
    "LeakyRelu": ("leaky_relu", 0.01),
    "ThresholdedRelu": ("threshold_relu", 1),
    "HardSigmoid": ("hardsigmoid", 0.2),
    "Sqrt": ("pow", 0.5),
}
# Attributes that our function has at one value only.
_FIXED: dict[str, dict[str, float]] = {
    "HardSigmoid": {"beta": 0.5},
    "Selu": {"alpha": 1.673263, "gamma": 1.050701},
    "Swish": {"alpha": 1},
}
ELTWISE_MODES = {
    "Add": "sum",
    "Sum": "sum",
    "Mul": "prod",
    "Max": "max",
    "Sub": "sub",
    "Div": "div",
}


def _activation(node: OnnxNode, mode: str, coefficient: float | None = None) -> LayerDraft:
    return LayerDraft("activation", tensor_keys(node.shape(0)) | activation_keys(mode, coefficient))


def _function(node: OnnxNode) -> LayerDraft:
    mode, coefficient = FUNCTIONS[node.operator]
    for name, ours in _FIXED.get(node.operator, {}).items():
        if not math.isclose(node.get(name, ours), ours, rel_tol=1e-4):
            raise Unsupported(f"Layermark's {mode} has no other {name} than {ours}")
    return _activation(node, mode, coefficient and node.get("alpha", coefficient))


def _with_operand(node: OnnxNode, mode: str, name: str) -> LayerDraft:
    if math.prod(node.shape(1)) != 1:
        raise Unsupported(f"Layermark's {mode} has one {name} for all elements")
    if (value := node.get(name, None, 1)) == 2 and mode == "pow":
        return _activation(node, "square")
    return _activation(node, mode, value)


def _clip(node: OnnxNode) -> LayerDraft:
    keys = clip_keys(node.get("min", -math.inf, 1), node.get("max", math.inf, 2))
    return LayerDraft("activation", tensor_keys(node.shape(0)) | keys)


def _gelu(node: OnnxNode) -> LayerDraft:
    return _activation(node, "gelu_tanh" if node.get("approximate") == "tanh" else "gelu")


def _eltwise(node: OnnxNode) -> LayerDraft:
    if node.operator == "Mul" and len(set(node.proto.input)) == 1:
        return _activation(node, "square")
    mode, shapes = ELTWISE_MODES[node.operator], node.input_shapes
    if len(shapes) != 2:
        return LayerDraft("eltwise", eltwise_keys(mode, shapes))
    is_shared = [name in node.tensors.constants for name in node.proto.input]
    return LayerDraft("eltwise", binary_keys(mode, shapes[0], shapes[1], is_shared))


def _rotation(node: OnnxNode) -> LayerDraft:
    """x has an axis for the heads after the batch, or else all heads in its last one."""
    x, turned = node.shape(0), 2 * node.shape(1)[-1]
    heads = x[1] if len(x) == 4 else node.get("num_heads") or x[-1] // turned
    size = x[-1] if len(x) == 4 else x[-1] // heads
    keys = {"n": math.prod(x) // (heads * size), "heads": heads, "head_size": size}
    mode = "interleaved" if node.get("interleaved") else "half"
    return LayerDraft("rope", keys | {"rotary_size": turned, "rope_mode": mode})


def _dropout(node: OnnxNode) -> LayerDraft:
    keys = {"dropout_probability": node.get("ratio", 0.5, 1)}
    return LayerDraft("dropout", tensor_keys(node.shape(0)) | keys)


READERS: Readers = {
    **dict.fromkeys(FUNCTIONS, _function),
    **dict.fromkeys(ELTWISE_MODES, _eltwise),
    "Pow": lambda node: _with_operand(node, "pow", "exponent"),
    "PRelu": lambda node: _with_operand(node, "leaky_relu", "slope"),
    "Neg": lambda node: LayerDraft("eltwise", binary_keys("prod", node.shape(0), ())),
    "Reciprocal": lambda node: LayerDraft("eltwise", binary_keys("div", (), node.shape(0))),
    "Clip": _clip,
    "Gelu": _gelu,
    "RotaryEmbedding": _rotation,
    "Dropout": _dropout,
}
