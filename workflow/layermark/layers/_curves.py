"""The functions that an activation may apply, with their slopes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from layermark.core.tensors import Arithmetic, Array, ArrayModule

_Formula = Callable[[ArrayModule, Array, float], Array]

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715
_FAR = 9.0  # past this many deviations, the normal's tail is below float64's rounding


@dataclass(frozen=True)
class Curve:
    value: _Formula
    slope: _Formula
    arithmetic: Arithmetic = Arithmetic.CURVED
    coef: float | None = None  # the default, if the function has a parameter
    reach: Callable[[float], float] = lambda _: 4.0  # of x: wide enough for its flat parts
    kink: Callable[[float], float] | None = None  # a magnitude of x that has no slope
    needs_positive: bool = False


def _sigmoid(xp: ArrayModule, x: Array, _: float = 0) -> Array:
    return 1 / (1 + xp.exp(-x))


def _sigmoid_slope(xp: ArrayModule, x: Array, _: float = 0) -> Array:
    y = _sigmoid(xp, x)
    return y * (1 - y)


def _elu(xp: ArrayModule, x: Array, alpha: float) -> Array:
    return xp.where(x > 0, x, alpha * xp.expm1(x))


def _elu_slope(xp: ArrayModule, x: Array, alpha: float) -> Array:
    return xp.where(x > 0, 1, alpha * xp.exp(x))


@cache
def _tail_series() -> list[float]:
    """Chebyshev's, of the normal's tail over exp(-z^2 / 2), in t = 4 / (4 + z)."""

    def ratio(t: float) -> float:
        z = 4 / t - 4
        return math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2)

    series = np.polynomial.Chebyshev.interpolate(np.vectorize(ratio), 18, (4 / (4 + _FAR), 1))
    return list(map(float, series.coef))


def _normal_share(xp: ArrayModule, x: Array) -> Array:
    """The normal distribution's CDF. NumPy has no erf."""
    low = 4 / (4 + _FAR)
    twice = (16 / (4 + xp.minimum(abs(x), _FAR)) - 2 * (1 + low)) / (1 - low)
    first, *others = _tail_series()
    near, far = 0.0, 0.0
    for term in reversed(others):
        near, far = twice * near - far + term, near
    tail = (twice / 2 * near - far + first) * xp.exp(-x * x / 2)
    return xp.where(x > 0, 1 - tail, tail)


def _gelu_slope(xp: ArrayModule, x: Array, _: float) -> Array:
    return _normal_share(xp, x) + x * xp.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _gelu_logit(x: Array) -> Array:
    return 2 * _TANH_SCALE * x * (1 + _TANH_CUBIC * x * x)


def _gelu_tanh_slope(xp: ArrayModule, x: Array, _: float) -> Array:
    logit, logit_slope = _gelu_logit(x), 2 * _TANH_SCALE * (1 + 3 * _TANH_CUBIC * x * x)
    return _sigmoid(xp, logit) + x * _sigmoid_slope(xp, logit) * logit_slope


CURVES = {
    "relu": Curve(lambda xp, x, _: xp.maximum(x, 0), lambda xp, x, _: x > 0, Arithmetic.EXACT),
    "sigmoid": Curve(_sigmoid, _sigmoid_slope),
    "tanh": Curve(lambda xp, x, _: xp.tanh(x), lambda xp, x, _: 1 - xp.tanh(x) ** 2),
    "clipped_relu": Curve(
        lambda xp, x, ceiling: xp.clip(x, 0, ceiling),
        lambda xp, x, ceiling: (x > 0) & (x < ceiling),
        Arithmetic.SUMS,  # the ceiling is rounded
        coef=6.0,
        reach=lambda ceiling: 2 * ceiling,
        kink=lambda ceiling: ceiling,
    ),
    "soft_relu": Curve(lambda xp, x, _: xp.log1p(xp.exp(x)), _sigmoid),
    "elu": Curve(_elu, _elu_slope, coef=1.0),
    "selu": Curve(
        lambda xp, x, _: SELU_SCALE * _elu(xp, x, SELU_ALPHA),
        lambda xp, x, _: SELU_SCALE * _elu_slope(xp, x, SELU_ALPHA),
    ),
    "leaky_relu": Curve(
        lambda xp, x, slope: xp.where(x > 0, x, slope * x),
        lambda xp, x, slope: xp.where(x > 0, xp.ones_like(x), slope),
        Arithmetic.SUMS,
        coef=0.01,
    ),
    "threshold_relu": Curve(
        lambda xp, x, threshold: xp.where(x > threshold, x, 0),
        lambda xp, x, threshold: x > threshold,
        Arithmetic.EXACT,
        coef=1.0,
        reach=lambda threshold: 3 * threshold,
        kink=lambda threshold: threshold,
    ),
    "relu1": Curve(
        lambda xp, x, _: xp.clip(x, -1, 1),
        lambda xp, x, _: abs(x) < 1,
        Arithmetic.EXACT,
        reach=lambda _: 2.0,
        kink=lambda _: 1.0,
    ),
    "hardsigmoid": Curve(
        lambda xp, x, slope: xp.clip(slope * x + 0.5, 0, 1),
        lambda xp, x, slope: xp.where(abs(slope * x) < 0.5, slope, xp.zeros_like(x)),
        Arithmetic.SUMS,
        coef=1 / 6,
        reach=lambda slope: 1 / slope,
        kink=lambda slope: 0.5 / slope,
    ),
    "softsign": Curve(lambda xp, x, _: x / (1 + abs(x)), lambda xp, x, _: (1 + abs(x)) ** -2),
    "gelu": Curve(lambda xp, x, _: x * _normal_share(xp, x), _gelu_slope),
    "gelu_tanh": Curve(lambda xp, x, _: x * _sigmoid(xp, _gelu_logit(x)), _gelu_tanh_slope),
    "silu": Curve(
        lambda xp, x, _: x * _sigmoid(xp, x),
        lambda xp, x, _: _sigmoid(xp, x) + x * _sigmoid_slope(xp, x),
    ),
    "hardswish": Curve(
        lambda xp, x, _: x * xp.clip(x / 6 + 0.5, 0, 1),
        lambda xp, x, _: xp.where(abs(x) < 3, x / 3 + 0.5, x > 0),
        kink=lambda _: 3.0,
    ),
    "rsqrt": Curve(lambda xp, x, _: x**-0.5, lambda xp, x, _: -0.5 * x**-1.5, needs_positive=True),
    "sin": Curve(lambda xp, x, _: xp.sin(x), lambda xp, x, _: xp.cos(x)),
    "cos": Curve(lambda xp, x, _: xp.cos(x), lambda xp, x, _: -xp.sin(x)),
    "abs": Curve(lambda xp, x, _: abs(x), lambda xp, x, _: xp.sign(x), Arithmetic.EXACT),
    "linear": Curve(
        lambda xp, x, slope: slope * x, lambda xp, x, slope: slope, Arithmetic.SUMS, coef=1.0
    ),
    "square": Curve(lambda xp, x, _: x * x, lambda xp, x, _: 2 * x, Arithmetic.SUMS),
    "pow": Curve(
        lambda xp, x, exponent: x**exponent,
        lambda xp, x, exponent: exponent * x ** (exponent - 1),
        coef=2.0,
        reach=lambda exponent: 4 ** min(1.0, 2 / exponent),
        needs_positive=True,
    ),
    "exp": Curve(lambda xp, x, _: xp.exp(x), lambda xp, x, _: xp.exp(x)),
    "log": Curve(
        lambda xp, x, _: xp.log(x),
        lambda xp, x, _: 1 / x,
        Arithmetic.LOGARITHMIC,
        needs_positive=True,
    ),
}
