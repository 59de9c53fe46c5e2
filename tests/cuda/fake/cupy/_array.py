"""An array that, like CuPy's, never mixes with NumPy's."""

from types import SimpleNamespace

import numpy as np

from ._machine import machine

_KERNEL_US = 15
_BINARY = ("add", "sub", "mul", "truediv", "pow", "matmul", "and", "mod", "floordiv")
_OPERATORS = (
    *_BINARY,
    *(f"r{name}" for name in _BINARY),
    *("iadd", "isub", "neg", "abs", "eq", "le", "lt", "gt", "getitem", "setitem"),
)


def _unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array among the operands of CuPy")
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    return value._values if isinstance(value, ndarray) else value


def _compute(function, *arguments, **keywords):
    result = function(*_unwrap(arguments), **{key: _unwrap(v) for key, v in keywords.items()})
    machine.enqueue(machine.current_stream, "kernel", _KERNEL_US)
    return None if result is None else ndarray(np.asarray(result))


class ndarray:  # noqa: N801 - CuPy's name
    __array_ufunc__ = None

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        raise TypeError("implicit conversion to a NumPy array")

    def __len__(self):
        return len(self._values)

    def __float__(self):
        return float(self._values)

    def __int__(self):
        return int(self._values)

    @property
    def size(self):
        return self._values.size

    @property
    def ndim(self):
        return self._values.ndim

    @property
    def shape(self):
        return self._values.shape

    @property
    def dtype(self):
        return self._values.dtype

    @property
    def strides(self):
        return self._values.strides

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    def copy(self):
        return _compute(np.copy, self)

    @property
    def T(self):  # noqa: N802 - CuPy's name
        return ndarray(self._values.T)

    def astype(self, dtype, *, order="K", copy=True):
        return _compute(np.ndarray.astype, self, dtype, order=order, copy=copy)

    def reshape(self, *shape):
        return ndarray(self._values.reshape(*shape))

    def transpose(self, *axes):
        return ndarray(self._values.transpose(*axes))

    def swapaxes(self, axis1, axis2):
        return ndarray(self._values.swapaxes(axis1, axis2))

    def prod(self, axis=None, *, keepdims=None):
        return _compute(np.prod, self, axis, keepdims=bool(keepdims))


def _reduction(function):
    return lambda self, axis=None, *, keepdims=False: _compute(
        function, self, axis, keepdims=keepdims
    )


def _operator(function):
    return lambda *operands: _compute(function, *operands)


for _name in ("sum", "mean", "var", "min", "max", "argmax"):
    setattr(ndarray, _name, _reduction(getattr(np, _name)))
for _name in _OPERATORS:
    setattr(ndarray, f"__{_name}__", _operator(getattr(np.ndarray, f"__{_name}__")))
