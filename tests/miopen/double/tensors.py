"""Tensor descriptors, the reorder, and the bias."""

# ruff: noqa: N802 - MIOpen's names

import math

import ml_dtypes
import numpy as np

from tests.cuda.host_arrays import view
from tests.miopen.double.state import get, launch, require, require_plain, scalar, support, update

HALF, FLOAT, BF16 = 0, 1, 5
TYPES = {HALF: np.float16, FLOAT: np.float32, BF16: ml_dtypes.bfloat16}
_ORDERS = {0: (0, 1, 2, 3), 1: (0, 2, 3, 1), 7: (0, 1, 2, 3, 4), 8: (0, 2, 3, 4, 1)}


def _strides(shape, order):
    strides = {axis: math.prod(shape[a] for a in order[i + 1 :]) for i, axis in enumerate(order)}
    return tuple(strides[axis] for axis in range(len(shape)))


def describe(number, data_type, shape, order=None):
    strides = _strides(shape, order or range(len(shape)))
    update(number, "Tensor", type=data_type, shape=tuple(shape), strides=strides)


def tensor(number):
    return get(number, "Tensor")


def strided(number, address):
    described = tensor(number)
    return view(address, TYPES[described.type], described.shape, described.strides)


def packed(number, address, rank=None):
    """As most kernels read it: row-major, whatever the descriptor's strides."""
    shape = tensor(number).shape
    require(rank in (None, len(shape)), f"a tensor is not {rank}-D")
    return view(address, TYPES[tensor(number).type], shape, _strides(shape, range(len(shape))))


def require_alike(first, *others):
    require(all(tensor(each) == tensor(first) for each in others), "two tensors differ")


def refuse_bf16(number):
    support(tensor(number).type != BF16, "bf16")


def miopenSetNdTensorDescriptorWithLayout(number, data_type, layout, lengths, rank):
    require(len(_ORDERS[layout]) == rank, "the layout is of another rank")
    describe(number, data_type, lengths[:rank], _ORDERS[layout])


def miopenSetTensorDescriptor(number, data_type, rank, lengths, strides):
    describe(number, data_type, lengths[:rank])
    if strides is not None:
        require(min(strides[:rank]) > 0, "a stride is not positive")
        update(number, "Tensor", strides=tuple(strides[:rank]))


@launch
def miopenTransformTensor(alpha, xd, x, beta, yd, y):
    require_plain(alpha, beta)
    require(tensor(xd).shape == tensor(yd).shape, "the shapes of x and y differ")
    require(tensor(xd).type == tensor(yd).type != BF16, "its kernel does not compile")
    strided(yd, y)[...] = strided(xd, x)


@launch
def miopenConvolutionForwardBias(alpha, bd, b, beta, yd, y):
    refuse_bf16(yd)
    y = packed(yd, y)
    b = packed(bd, b, y.ndim)
    require(all(m in (1, n) for m, n in zip(b.shape, y.shape, strict=True)), "b does not fit y")
    y[...] = scalar(alpha) * (np.float64(y) + b) + scalar(beta) * y


@launch
def miopenConvolutionBackwardBias(alpha, dyd, dy, beta, dbd, db):
    refuse_bf16(dyd)
    require_plain(alpha, beta)
    dy, db = packed(dyd, dy), packed(dbd, db)
    require(dy.shape[1] == db.shape[1], "db is not one a channel")
    db.flat = np.float64(dy).swapaxes(0, 1).reshape(dy.shape[1], -1).sum(1)
