"""A user's own kernel: a plain Python function in a file, such as `mine.py:softmax`."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Self

from layermark.backends._shared.torch_devices import DEVICES
from layermark.backends.base import Backend
from layermark.backends.function._arrays import LIBRARIES
from layermark.backends.function._call import kernel_of
from layermark.backends.function._seal import Seal
from layermark.backends.function._source import load_function
from layermark.backends.function.signature import Signature
from layermark.backends.kernel import Candidate, Request
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, Unsupported
from layermark.devices.base import Device
from layermark.devices.gpu import Gpu
from layermark.devices.host import Host
from layermark.layers._stored_weights import WEIGHT_FORMATS

_VARIABLE = "LAYERMARK_WORKER_KERNEL"
_FIELDS = ("kernel", "source", "fingerprint", "arrays", "layer")


class Function(Backend):
    device_type = Host
    is_tuned = False
    is_guarded = True
    weight_formats = WEIGHT_FORMATS

    def __init__(self, contender: Contender, kind: str = "cpu", ordinal: int = 0) -> None:
        """Runs the kernel's file. Raises `BadInput` if that fails, or defines no fit function."""
        # Whatever the file could tamper with is loaded and sealed before the file runs.
        arrays = LIBRARIES[contender.arrays or "numpy"](kind, ordinal)
        self._seal = Seal(*arrays.clocks)
        try:
            self._function = load_function(contender)
        finally:
            self._tampering = self._seal.mend()
        self._signature = Signature.of(self._function, contender)
        self._signature.check()
        wanted = contender.arrays or self._signature.arrays
        if wanted == "cupy" and not contender.arrays:  # the run is planned for the CPU already
            problem = "add arrays=cupy, since its annotation shows only once the file has run"
            raise BadInput(problem, Place(contender.kernel))
        self._arrays = LIBRARIES[wanted](kind, ordinal) if wanted != arrays.name else arrays
        self.device, self.libraries = self._arrays.device, self._arrays.libraries

    @classmethod
    def devices_of(cls, contender: Contender) -> dict[str, type[Device]]:
        if contender.arrays == "torch":
            return dict(DEVICES)
        return {"gpu": Gpu} if contender.arrays == "cupy" else {"cpu": Host}

    @classmethod
    def variables_of(cls, contender: Contender) -> Mapping[str, str]:
        return {_VARIABLE: json.dumps({name: getattr(contender, name) for name in _FIELDS})}

    @classmethod
    def on(cls, kind: str, ordinal: int) -> Self:
        return cls(Contender("function", **json.loads(os.environ[_VARIABLE])), kind, ordinal)

    def describe(self) -> dict[str, object]:
        return {"parameters": [*self._signature.parameters, *["**"] * self._signature.takes_all]}

    def candidates(self, request: Request) -> list[Candidate]:
        self._signature.check_serves(request.case)
        if request.options.workspace_limit is not None:
            raise Unsupported("a function allocates as it goes, and has no workspace to limit")
        self._arrays.set_up(request.case, request.options)
        build = partial(kernel_of, self._function, self._signature, self._arrays, self._tampered)
        name = self._signature.name
        return [Candidate(name, lambda cleanup: build(replace(request, cleanup=cleanup)))]

    def _tampered(self) -> str:
        return self._tampering or self._seal.mend()


BACKEND = Function
