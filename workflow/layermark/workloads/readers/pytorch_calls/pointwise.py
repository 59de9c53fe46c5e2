"""What works element by element: activations, dropout, and arithmetic."""

import math

from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import LayerDraft, activation_keys, clip_keys, tensor_keys
from layermark.workloads.readers.model_keys import binary_keys
from layermark.workloads.readers.pytorch_calls.call import Call, Operand, Readers
from layermark.workloads.workload import NoWork

_AS_NAMED: tuple[str, ...] = (
    "relu",
    "sigmoid",
    "tanh",
    "abs",
    "exp",
    "log",
    "silu",
    "selu",
    "hardsigmoid",
)
_AS_NAMED += ("hardswish", "rsqrt", "sin", "cos")
_ELTWISE_MODES = {"add": "sum", "sub": "sub", "mul": "prod", "div": "div", "maximum": "max"}


def _activation(call: Call, mode: str, coefficient: float | None = None) -> LayerDraft:
    return LayerDraft("activation", tensor_keys(call.x.shape) | activation_keys(mode, coefficient))


def _with_defaults(call: Call, mode: str, coefficient: float | None, **fixed: float) -> LayerDraft:
    for name, ours in fixed.items():
        if call.get(name) != ours:
            raise Unsupported(f"Layermark's {mode} has no other {name} than {ours}")
    return _activation(call, mode, coefficient)


def _power(call: Call) -> LayerDraft:
    if isinstance(exponent := call.get("exponent"), Operand):
        raise Unsupported("Layermark's pow has one exponent for all elements")
    return _activation(call, "square") if exponent == 2 else _activation(call, "pow", exponent)


def _clip(call: Call) -> LayerDraft:
    if len(call.operands) > 1:
        raise Unsupported("Layermark clips all elements between the same two numbers")
    low = call.get("min", call.get("min_val", -math.inf))
    high = call.get("max", call.get("max_val", math.inf))
    return LayerDraft("activation", tensor_keys(call.x.shape) | clip_keys(low, high))


def _gelu(call: Call) -> LayerDraft:
    return _activation(call, "gelu_tanh" if call.get("approximate") == "tanh" else "gelu")


def _binary(mode: str, *operands: object) -> LayerDraft:
    """An operand that is a number is a tensor of one element, as it is to PyTorch."""
    first, second = (each.shape if isinstance(each, Operand) else () for each in operands)
    is_shared = [not (isinstance(each, Operand) and each.follows_input) for each in operands]
    return LayerDraft("eltwise", binary_keys(mode, first, second, is_shared))


def _arithmetic(call: Call) -> LayerDraft:
    if call.get("rounding_mode"):
        raise Unsupported("Layermark's division does not round")
    return _binary(_ELTWISE_MODES[call.name], call.get("self"), call.get("other"))


def _dropout(call: Call) -> LayerDraft:
    if not (call.get("train", True) and call.get("p")):
        raise NoWork("it drops nothing")
    return LayerDraft("dropout", tensor_keys(call.x.shape) | {"dropout_probability": call.get("p")})


READERS: Readers = {
    **dict.fromkeys(_AS_NAMED, lambda call: _activation(call, call.name)),
    "gelu": _gelu,
    "leaky_relu": lambda call: _activation(call, "leaky_relu", call.get("negative_slope")),
    "elu": lambda call: _with_defaults(call, "elu", call.get("alpha"), scale=1, input_scale=1),
    "softplus": lambda call: _with_defaults(call, "soft_relu", None, beta=1),
    "sqrt": lambda call: _activation(call, "pow", 0.5),
    "pow": _power,
    **dict.fromkeys(("hardtanh", "clamp", "clamp_min"), _clip),
    **dict.fromkeys(_ELTWISE_MODES, _arithmetic),
    "rsub": lambda call: _binary("sub", call.get("other"), call.x),
    "neg": lambda call: _binary("prod", call.x, -1),
    "reciprocal": lambda call: _binary("div", 1, call.x),
    **dict.fromkeys(("dropout", "native_dropout"), _dropout),
}
