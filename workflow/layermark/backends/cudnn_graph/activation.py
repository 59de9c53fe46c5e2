"""Activation: an elementwise kernel that cuDNN compiles for the case."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._elementwise import rows
from layermark.backends.cudnn_graph._graph import Formulation, GraphOperation, View, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode, Precision
from layermark.core.errors import Unsupported
from layermark.layers._curves import SELU_ALPHA, SELU_SCALE
from layermark.layers.activation import Activation

_Passes = tuple[GraphOperation, GraphOperation]  # y and dx


def candidates(layer: Activation, bench: GraphBench) -> Sequence[Candidate]:
    check_accuracy(layer, bench)
    return bench.candidates(forms(layer, bench.mode))


def check_accuracy(layer: Activation, bench: GraphBench) -> None:
    if "tanh" in layer.activation_mode and bench.precision in (Precision.F32, Precision.TF32):
        raise Unsupported("these engines use the card's approximate tanh, which is not good to f32")


def forms(layer: Activation, mode: Mode) -> list[Formulation]:
    x, y, dx, dy = (rows(name, layer.input_shape) for name in ("x", "y", "dx", "dy"))
    forward, backward = native_passes(layer, x, dy) or _composed(layer, x, dy)
    return [Formulation(backward.into(dx) if mode.is_backward else forward.into(y))]


def native_passes(layer: Activation, x: View, dy: View | GraphOperation) -> _Passes | None:
    functions: dict[str, tuple[str, dict[str, float]]] = {
        "relu": ("relu", {}),
        "clipped_relu": ("relu", {"upper_clip": layer.coefficient}),
        "relu1": ("relu", {"lower_clip": -1.0, "upper_clip": 1.0}),
        "leaky_relu": ("relu", {"negative_slope": layer.coefficient}),
        "sigmoid": ("sigmoid", {}),
        "tanh": ("tanh", {}),
        "soft_relu": ("softplus", {}),
        "gelu": ("gelu", {}),
        "gelu_tanh": ("gelu_approx_tanh", {}),
        "silu": ("swish", {}),
    }
    if layer.coefficient == 1:  # the frontend has no way to pass another
        functions["elu"] = ("elu", {})
    if layer.activation_mode not in functions:
        return None
    method, settings = functions[layer.activation_mode]
    return op(method, x, **settings), op(f"{method}_backward", dy, x, **settings)


def _composed(layer: Activation, x: View, dy: View) -> _Passes:
    """Of several operations, which cuDNN fuses into one kernel."""
    coef = float(layer.coefficient)
    match layer.activation_mode:
        case "elu":
            return _elu(x, dy, coef)
        case "selu":
            y, dx = _elu(x, dy, SELU_ALPHA)
            return op("mul", y, SELU_SCALE), op("mul", dx, SELU_SCALE)
        case "threshold_relu":
            passes = op("cmp_gt", x, coef)
            return op("mul", x, passes), op("mul", dy, passes)
        case "hardsigmoid":
            line = op("add", op("mul", x, coef), 0.5)
            dx = op("relu_backward", op("mul", dy, coef), line, upper_clip=1.0)
            return op("relu", line, upper_clip=1.0), dx
        case "hardswish":  # its slope is the gate, plus x times the gate's own slope
            line = op("add", op("mul", x, 1 / 6), 0.5)
            gate, by_gate = op("relu", line, upper_clip=1.0), op("mul", op("mul", dy, x), 1 / 6)
            dx = op("add", op("relu_backward", by_gate, line, upper_clip=1.0), op("mul", dy, gate))
            return op("mul", x, gate), dx
        case "rsqrt":
            return op("rsqrt", x), op("mul", op("mul", dy, -0.5), op("pow", x, -1.5))
        case "softsign":
            divisor = op("add", op("abs", x), 1.0)
            return op("div", x, divisor), op("div", op("div", dy, divisor), divisor)
        case "abs":
            return op("abs", x), op("relu_backward", dy, x, negative_slope=-1.0)
        case "linear":
            return op("add", op("mul", x, coef), float(layer.offset)), op("mul", dy, coef)
        case "square":
            return op("mul", x, x), op("mul", op("mul", dy, x), 2.0)
        case "pow":
            return op("pow", x, coef), op("mul", op("mul", dy, coef), op("pow", x, coef - 1))
        case "exp":
            return op("exp", x), op("mul", dy, op("exp", x))
        case "log":
            return op("log", x), op("div", dy, x)
    raise Unsupported(f"this backend has no {layer.activation_mode}")


def _elu(x: View, dy: View, alpha: float) -> _Passes:
    """A leaky ReLU scales the negative side."""
    scaled = op("relu_backward", dy, x, negative_slope=alpha)
    return op("relu", op("elu", x), negative_slope=alpha), op("elu_backward", scaled, x)
