"""oneDNN's eltwise algorithms, and the activations that they are."""

import math
from typing import NamedTuple

from layermark.core.errors import Unsupported
from layermark.core.values import shorten
from layermark.workloads.readers.draft import Keys, activation_keys


class Function(NamedTuple):
    """Each of alpha and beta is the one value that fits, the key that it sets, or unused."""

    activation_mode: str
    algorithm: str
    alpha: float | str | None = None
    beta: float | str | None = None


FUNCTIONS = (
    *(Function(name, name) for name in ("tanh", "abs", "square", "exp", "log", "gelu_tanh")),
    Function("relu", "relu", 0),
    Function("leaky_relu", "relu", "coef"),
    Function("sigmoid", "logistic"),
    Function("soft_relu", "soft_relu", 1),
    Function("soft_relu", "soft_relu", 0),  # before it had a parameter
    Function("clipped_relu", "clip", 0, "coef"),
    Function("relu1", "clip", -1, 1),
    Function("elu", "elu", "coef"),
    Function("gelu", "gelu_erf"),
    Function("silu", "swish", 1),
    Function("hardsigmoid", "hardsigmoid", "coef", 0.5),
    Function("linear", "linear", "coef", "offset"),
    Function("hardswish", "hardswish", 1 / 6, 0.5),
    Function("hardswish", "hardswish", 0, 0),  # before it had parameters
    Function("rsqrt", "pow", 1, -0.5),
    Function("pow", "pow", 1, "coef"),
)


_FORMER_NAMES = {"gelu": "gelu_tanh", "srelu": "soft_relu"}


def function_keys(algorithm: str, alpha: float, beta: float) -> Keys:
    algorithm = _FORMER_NAMES.get(algorithm, algorithm)
    if algorithm in ("bounded_relu", "brelu"):
        algorithm, alpha, beta = "clip", 0, alpha
    if algorithm == "sqrt":
        return activation_keys("pow", 0.5)
    for mode, name, *wanted in FUNCTIONS:
        pairs = list(zip(wanted, (alpha, beta), strict=True))
        # A log rounds to six digits.
        fixed = [(ours, given) for ours, given in pairs if isinstance(ours, (int, float))]
        fits = all(math.isclose(ours, given, rel_tol=1e-5) for ours, given in fixed)
        if name == algorithm and fits:
            keys = {key: given for key, given in pairs if isinstance(key, str)}
            return activation_keys(mode, keys.pop("coef", None)) | keys
    parameters = f" with alpha {alpha:g} and beta {beta:g}" * bool(alpha or beta)
    raise Unsupported(f"Layermark has no activation {shorten(algorithm)}{parameters}")
