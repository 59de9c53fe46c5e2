"""A stand-in for CuPy on host memory. It offers only what the real one does, and little of that."""

import numpy as _np

from . import cuda as cuda
from ._array import _compute, _unwrap
from ._array import ndarray as ndarray

__version__ = "0+host.double"


def asarray(a, dtype=None):
    if a.dtype.name == "bfloat16":
        raise TypeError("bf16 is not to be relied on")
    if isinstance(a, ndarray):
        return a if dtype is None else a.astype(dtype, copy=False)
    return ndarray(_np.array(a, dtype))


def asnumpy(a):
    if _unwrap(a).flags.c_contiguous:
        return _unwrap(a).copy()
    with cuda.get_current_stream():  # as the real one does, to make it contiguous
        return _unwrap(a).copy()


def empty(shape, dtype):
    return full(shape, _np.nan if _np.dtype(dtype).kind == "f" else 1, dtype)


def full(shape, fill_value, dtype):
    return _compute(_np.full, shape, fill_value, dtype)


def zeros(shape, dtype):
    return full(shape, 0, dtype)


def ones(shape, dtype):
    return full(shape, 1, dtype)


def zeros_like(a):
    return _compute(_np.zeros_like, a)


def ones_like(a):
    return _compute(_np.ones_like, a)


def arange(start):
    return _compute(_np.arange, start)


def take(a, indices, axis=None):
    return _compute(_np.take, a, indices, axis)


def sort(a, axis=-1):
    return _compute(_np.sort, a, axis)


def nonzero(a):
    return tuple(map(ndarray, _np.nonzero(_unwrap(a))))


def moveaxis(a, source, destination):
    return ndarray(_np.moveaxis(_unwrap(a), source, destination))


def broadcast_to(array, shape):
    return ndarray(_np.broadcast_to(_unwrap(array), shape))


def ascontiguousarray(a):
    return _compute(_np.ascontiguousarray, a)


def reshape(a, newshape):
    return a.reshape(newshape)


def concatenate(tup, axis=0):
    return _compute(_np.concatenate, tup, axis)


def stack(tup, axis=0):
    return _compute(_np.stack, tup, axis)


def clip(a, a_min, a_max):
    return _compute(_np.clip, a, a_min, a_max)


def where(condition, x, y):
    return _compute(_np.where, condition, x, y)


def _unary(function):
    return lambda x, /: _compute(function, x)


def _binary(function):
    return lambda x1, x2, /, out=None: _compute(function, x1, x2, out=out)


for _name in (
    "cos",
    "sin",
    "exp",
    "expm1",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "rint",
    "sign",
    "sqrt",
    "tanh",
):
    globals()[_name] = _unary(getattr(_np, _name))
for _name in ("add", "maximum", "minimum", "multiply"):
    globals()[_name] = _binary(getattr(_np, _name))
globals()["add"].at = lambda a, indices, b: _compute(_np.add.at, a, indices, b)


def get_default_memory_pool():
    return cuda.MemoryPool()
