"""PyTorch in eager mode, on the CPU or on a card."""

import os
from importlib import import_module
from types import ModuleType
from typing import Self

from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request, only
from layermark.backends.torch._devices import DEVICES, Cpu
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.base import Device, Library
from layermark.layers._stored_weights import WEIGHT_FORMATS

_VARIABLES = {
    # A plug-in that is installed without its vendor's libraries would make the import fail.
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",
    "PYTORCH_ENABLE_MPS_FALLBACK": "0",  # to the CPU
}


def _load() -> ModuleType:
    os.environ.update(_VARIABLES)
    try:
        return import_module("torch")
    except (ImportError, OSError) as error:
        advice = "Run `pip install '.[torch]'` in Layermark's checkout"
        raise Unavailable(f"PyTorch cannot be loaded: {error}. {advice}") from None


class Torch(Backend):
    device_type = Cpu
    environment = "torch"
    weight_formats = WEIGHT_FORMATS

    def __init__(self, ordinal: int = 0, kind: str = "cpu") -> None:
        torch = _load()
        self.device = self._target = DEVICES[kind](torch, ordinal)
        own = Library(str(torch.__version__), str(torch.__file__))
        self.libraries = {"torch": own} | self._target.libraries

    @classmethod
    def device_types(cls) -> dict[str, type[Device]]:
        return dict(DEVICES)

    @classmethod
    def on(cls, kind: str, ordinal: int) -> Self:
        return cls(ordinal, kind)

    def candidates(self, request: Request) -> list[Candidate]:
        from layermark.backends.torch._kernel import kernel_of  # which imports PyTorch

        if request.options.workspace_limit is not None:
            raise Unsupported("PyTorch allocates as it goes, and cannot keep to a workspace limit")
        self._target.set_up(request.case.precision, request.options)
        return only(kernel_of(self.layer_module(request.case).operation, request, self._target))


BACKEND = Torch
