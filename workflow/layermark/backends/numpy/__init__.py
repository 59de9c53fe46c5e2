"""The references on NumPy: a baseline that runs everywhere."""

import numpy as np

from layermark.backends._shared.arrays import reference_kernel
from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request, only
from layermark.devices.base import Library
from layermark.devices.host import Host
from layermark.layers._stored_weights import WEIGHT_FORMATS


class NumPy(Backend):
    device_type = Host
    is_tuned = False
    weight_formats = WEIGHT_FORMATS

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Host()
        self.libraries = {"numpy": Library(np.__version__, np.__file__)}

    def candidates(self, request: Request) -> list[Candidate]:
        return only(reference_kernel(np, np.copy, request))


BACKEND = NumPy
