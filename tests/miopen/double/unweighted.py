"""Pooling, LRN, activation and softmax. Backward passes rely on what the forward ones left."""

# ruff: noqa: N802 - MIOpen's names

import math
from itertools import product

import numpy as np

from tests.miopen.double.state import get, launch, require, require_plain, scratch, update
from tests.miopen.double.tensors import packed, refuse_bf16, require_alike, tensor

_MAX, _AVERAGE = 0, 1
_WITHIN_CHANNEL = 0
_SOFTMAX_LOG, _OVER_INSTANCE = 2, 0


def miopenSetNdPoolingDescriptor(number, mode, rank, window, pads, strides):
    geometry = {"window": window[:rank], "pads": pads[:rank], "strides": strides[:rank]}
    update(number, "Pooling", mode=mode, index_type=0, **geometry)


def miopenSetPoolingIndexType(number, index_type):
    update(number, "Pooling", index_type=index_type)


def _index_bytes(pooling, yd):
    return (pooling.mode == _MAX) * math.prod(tensor(yd).shape) << pooling.index_type


def miopenPoolingGetWorkSpaceSizeV2(number, yd, size):
    size[0] = _index_bytes(get(number, "Pooling"), yd)


def _windows(pooling, x, y):
    """For each pixel of y: its index, that of what its window covers, and an average's divisor."""
    require(x.ndim == y.ndim == len(pooling.window) + 2, "the ranks differ")
    for pixel in product(*map(range, y.shape[2:])):  # y sets the number of windows
        starts = np.multiply(pixel, pooling.strides) - pooling.pads
        covered = (..., *map(slice, np.maximum(starts, 0), starts + pooling.window))
        inside = math.prod(x[covered].shape[2:])
        require(inside, "a window meets no element")
        yield (
            (..., *pixel),
            covered,
            inside if pooling.mode == _AVERAGE else math.prod(pooling.window),
        )


def _indices(pooling, yd, workspace, size):
    indices = scratch(workspace, size, _index_bytes(pooling, yd), f"u{1 << pooling.index_type}")
    return indices.reshape(tensor(yd).shape)


@launch
def miopenPoolingForward(number, alpha, xd, x, beta, yd, y, trains, workspace, size):
    refuse_bf16(xd)
    require_plain(alpha, beta)
    pooling, x, y = get(number, "Pooling"), packed(xd, x), packed(yd, y)
    if keeps := trains and pooling.mode == _MAX:
        places = math.prod(x.shape[2:] if x.ndim == 5 else pooling.window)
        require(places < 256 ** (1 << pooling.index_type) - 1, "the index type is too narrow")
        indices = _indices(pooling, yd, workspace, size)
    for pixel, covered, divisor in _windows(pooling, x, y):
        cells = np.float64(x[covered]).reshape(*x.shape[:2], -1)
        y[pixel] = cells.max(2) if pooling.mode == _MAX else cells.sum(2) / divisor
        if keeps:
            indices[pixel] = cells.argmax(2)


@launch
def miopenPoolingBackward(number, alpha, yd, _y, dyd, dy, xd, _x, beta, dxd, dx, workspace):
    require_plain(alpha, beta)
    require_alike(xd, dxd), require_alike(yd, dyd)
    pooling, dy, dx = get(number, "Pooling"), packed(dyd, dy), packed(dxd, dx)
    if pooling.mode == _MAX:
        indices = _indices(pooling, yd, workspace, _index_bytes(pooling, yd))
    sums = np.zeros(dx.shape)
    for pixel, covered, divisor in _windows(pooling, dx, dy):
        cells = sums[covered]
        places = np.arange(math.prod(cells.shape[2:]))
        shares = (
            places == indices[pixel][..., None]
            if pooling.mode == _MAX
            else 0 * places + 1 / divisor
        )
        cells += (np.float64(dy[pixel])[..., None] * shares).reshape(cells.shape)
    dx[...] = sums


def miopenSetLRNDescriptor(number, mode, size, alpha, beta, k):
    axes = (2, 3) if mode == _WITHIN_CHANNEL else (1,)
    update(number, "LRN", axes=axes, size=size, weight=alpha / size ** len(axes), beta=beta, k=k)


def miopenLRNGetWorkSpaceSize(yd, size):
    size[0] = 4 * math.prod(tensor(yd).shape)


def _window_sums(lrn, values, back):
    for axis in lrn.axes:
        places = np.arange(values.shape[axis])
        offsets = places[:, None] - places + back
        band = (offsets >= 0) & (offsets < lrn.size)
        values = np.moveaxis(np.moveaxis(values, axis, -1) @ band, -1, axis)
    return values


@launch
def miopenLRNForward(number, _alpha, xd, x, _beta, yd, y, trains, workspace):
    refuse_bf16(xd), require_alike(xd, yd)
    lrn, x = get(number, "LRN"), np.float64(packed(xd, x, rank=4))
    base = lrn.k + lrn.weight * _window_sums(lrn, x * x, (lrn.size - 1) // 2)
    packed(yd, y)[...] = x * base**-lrn.beta
    if trains:
        packed(yd, workspace)[...] = base


@launch
def miopenLRNBackward(number, _alpha, yd, y, dyd, dy, xd, x, _beta, dxd, dx, workspace):
    require_alike(xd, yd, dyd, dxd)
    x, y, dy, base = (np.float64(packed(xd, each, rank=4)) for each in (x, y, dy, workspace))
    lrn = get(number, "LRN")
    assert lrn.axes != (1,) or x.shape[1] >= lrn.size, "the kernel reads past the channels"
    through_base = _window_sums(lrn, dy * y / base, lrn.size // 2)
    packed(dxd, dx)[...] = dy * base**-lrn.beta - 2 * lrn.weight * lrn.beta * x * through_base


def miopenSetActivationDescriptor(number, mode, alpha, beta, gamma):
    value, slope = {
        1: (lambda x: 1 / (1 + np.exp(-x)), lambda x, y: y * (1 - y)),
        2: (lambda x: beta * np.tanh(alpha * x), lambda x, y: alpha * (beta - y * y / beta)),
        3: (lambda x: x * (x > 0), lambda x, y: x > 0),
        4: (lambda x: np.logaddexp(0, x), lambda x, y: 1 / (1 + np.exp(-x))),
        5: (np.abs, lambda x, y: np.where(x > 0, 1, -1)),
        6: (lambda x: np.maximum(alpha + beta * x, 0) ** gamma, None),
        7: (lambda x: np.clip(x, 0, alpha), lambda x, y: (x > 0) & (x <= alpha)),
        8: (lambda x: np.where(x > 0, x, alpha * x), lambda x, y: np.where(x > 0, 1, alpha)),
        9: (
            lambda x: np.where(x > 0, x, alpha * np.expm1(x)),
            lambda x, y: np.where(x > 0, 1, y + alpha),
        ),
    }[mode]
    update(number, "Activation", value=value, slope=slope)


@launch
def miopenActivationForward(number, alpha, xd, x, beta, yd, y):
    refuse_bf16(xd), require_plain(alpha, beta), require_alike(xd, yd)
    packed(yd, y)[...] = get(number, "Activation").value(np.float64(packed(xd, x)))


@launch
def miopenActivationBackward(number, alpha, yd, y, dyd, dy, xd, x, beta, dxd, dx):
    require_plain(alpha, beta), require_alike(xd, yd, dyd, dxd)
    x, y, dy = (np.float64(packed(xd, each)) for each in (x, y, dy))
    slope = get(number, "Activation").slope
    assert slope, "the kernel of this gradient ignores dy"
    packed(dxd, dx)[...] = dy * slope(x, y)


def _total(values, mode):
    return values.sum((1, 2, 3) if mode == _OVER_INSTANCE else 1, keepdims=True)


@launch
def miopenSoftmaxForward_V2(alpha, xd, x, beta, yd, y, algorithm, mode):
    refuse_bf16(xd), require_plain(alpha, beta), require_alike(xd, yd)
    powers = np.exp(np.float64(packed(xd, x, rank=4)))
    shares = powers / _total(powers, mode)
    packed(yd, y)[...] = np.log(shares) if algorithm == _SOFTMAX_LOG else shares


@launch
def miopenSoftmaxBackward_V2(alpha, yd, y, dyd, dy, beta, dxd, dx, algorithm, mode):
    require_plain(alpha, beta), require_alike(yd, dyd, dxd)
    y, dy = (np.float64(packed(yd, each, rank=4)) for each in (y, dy))
    if algorithm == _SOFTMAX_LOG:
        packed(dxd, dx)[...] = dy - np.exp(y) * _total(dy, mode)
    else:
        packed(dxd, dx)[...] = y * (dy - _total(dy * y, mode))
