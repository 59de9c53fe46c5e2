"""PyTorch in eager mode, on the CPU or on a card."""

from typing import Self

from layermark.backends._shared.torch_devices import DEVICES, Cpu, load_torch
from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request, only
from layermark.core.errors import Unsupported
from layermark.devices.base import Device, Library
from layermark.layers._stored_weights import WEIGHT_FORMATS


class Torch(Backend):
    device_type = Cpu
    environment = "torch"
    weight_formats = WEIGHT_FORMATS

    def __init__(self, ordinal: int = 0, kind: str = "cpu") -> None:
        torch = load_torch()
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
