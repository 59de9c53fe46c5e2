"""The references on NumPy: a baseline that runs everywhere."""

import numpy as np

from layermark.backends.arrays import reference_kernel
from layermark.backends.base import Backend, Kernel, Library, Request
from layermark.backends.host import Host


class NumPy(Backend):
    device_type = Host

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Host()
        self.libraries = {"numpy": Library(np.__version__, np.__file__)}

    def prepare(self, request: Request) -> Kernel:
        return reference_kernel(np, np.copy, request)


BACKEND = NumPy
