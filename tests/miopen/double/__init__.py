"""A stand-in on the host for MIOpen and rocBLAS, on the pretend GPU's memory.

It has its own constants and argument orders, from MIOpen's source, and that source's habits: many
of its kernels ignore strides. Its times are made up, and are never results.
"""

import ctypes

import numpy as np

from layermark.backends.miopen import _libraries
from layermark.devices import gpu
from tests.cuda.fake.cupy._machine import machine
from tests.cuda.fake.cupy.cuda import runtime
from tests.miopen.double import batchnorm, convolution, dropout, gemm, state, tensors, unweighted

FUNCTIONS = {
    name: function
    for module in (batchnorm, convolution, dropout, gemm, state, tensors, unweighted)
    for name, function in vars(module).items()
    if name.startswith(("miopen", "rocblas_", "_ZN"))
}


class _Function:
    _as_parameter_ = None  # it is in no file

    def __init__(self, body):
        self._body = body

    def __call__(self, *arguments):
        plain = (
            each.value if isinstance(each, ctypes._SimpleCData) else each for each in arguments
        )
        try:
            with np.errstate(all="ignore"):
                return self._body(*plain) or 0
        except AssertionError as fault:  # which a GPU would show only by crashing, if at all
            state.library.refusals.append(str(fault))
            return state.INTERNAL_ERROR
        except state.Refusal as refusal:
            state.library.refusals.append(refusal.why)
            return refusal.status


class Handle:
    def __init__(self):
        vars(self).update({name: _Function(body) for name, body in FUNCTIONS.items()})


def install(assign=setattr):
    """Make the pretend GPUs AMD's. Returns the library's state, for tests to read and set."""
    assign(runtime, "is_hip", True)
    assign(runtime, "driverGetVersion", lambda: state.library.hip_version)
    assign(gpu, "which", lambda name: name)
    assign(_libraries, "load", lambda *_: Handle())
    for card in machine.cards:
        card["gcnArchName"] = b"gfx90a:sramecc+:xnack-"
    state.library.__init__()
    return state.library
