"""What the doubles in Python share: the pretend GPU's memory as arrays, and some arithmetic."""

import ctypes
from itertools import product

import numpy as np

from tests.cuda.fake.cupy._machine import machine


def check_buffer(address, size):
    assert machine.library.double_is_allocated(address, size), "not within live device memory"


def view(address, dtype, shape, strides):
    """Strides count elements."""
    dtype = np.dtype(dtype)
    strides = np.array(strides) * dtype.itemsize
    size = int(strides @ (np.array(shape) - 1)) + dtype.itemsize
    check_buffer(address, size)
    return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address), strides=strides)


def to_tf32(array):
    bits = (array.astype(np.float32).view(np.uint32) + 0x1000) & 0xFFFFE000
    return np.float64(bits.view(np.float32))


def convolve(given, shape, before, after, strides, dilations, flipped=False):
    """Whichever of X, W and Y is not given is summed from the other two, a tap at a time."""
    (wanted,) = {"X", "W", "Y"} - set(given)
    x, w, y = (given[role] if role in given else np.zeros(shape) for role in "XWY")
    groups = x.shape[1] // w.shape[1]
    canvas = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)])
    filters = np.flip(w, range(2, w.ndim)) if flipped else w
    rows = y.reshape(len(y), groups, y.shape[1] // groups, -1)
    for tap in product(*map(range, w.shape[2:])):
        steps = zip(tap, dilations, strides, y.shape[2:], strict=True)
        met = canvas[..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps)]
        columns = met.reshape(len(x), groups, w.shape[1], -1)
        weights = filters[..., *tap].reshape(groups, -1, w.shape[1])
        if wanted == "Y":
            rows += np.einsum("ngcp,gkc->ngkp", columns, weights)
        elif wanted == "X":
            met += np.einsum("ngkp,gkc->ngcp", rows, weights).reshape(met.shape)
        else:
            filters[..., *tap] = np.einsum("ngkp,ngcp->gkc", rows, columns).reshape(w.shape[:2])
    inner = (slice(pad, pad + size) for pad, size in zip(before, x.shape[2:], strict=True))
    return {"X": canvas[..., *inner], "W": w, "Y": y}[wanted]
