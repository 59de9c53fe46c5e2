"""One case laid out on a GPU, for a C library whose calls take a handle first."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

from layermark.backends._shared.gpu_tensors import GpuTensor, GpuTensors
from layermark.backends.kernel import Candidate, Kernel, Request, only
from layermark.core.layer import Layer
from layermark.core.tensors import Arrays
from layermark.devices.base import Launch, in_turn
from layermark.devices.gpu import Gpu
from layermark.devices.native import OUT, NativeLibrary

Operand = tuple[int, int]  # a descriptor and an address, as the libraries' functions take them
Scratch = tuple[int, int]  # an address and a size


class GpuBench(ABC):
    def __init__(self, gpu: Gpu, library: NativeLibrary, handle: int, request: Request) -> None:
        self.gpu, self._library, self.handle, self.request = gpu, library, handle, request
        self.mode, self.precision = request.case.mode, request.case.precision
        self.tensors = GpuTensors(gpu, request)
        self.layout = self.tensors.layout
        self._workspace_bytes = 0

    @abstractmethod
    def transform(self, source: GpuTensor, target: GpuTensor) -> Launch:
        """The call that copies a tensor into another layout."""

    def candidates(
        self, prepare: Callable[[Layer, Self], Kernel | Iterable[Candidate]]
    ) -> list[Candidate]:
        handed_over = self.tensors.in_other_layout.items()
        reorders = [self.transform(given, self.tensors[name]) for name, given in handed_over]
        for reorder in reorders:
            reorder()  # preparing a backward pass may already read its input
        prepared = prepare(self.request.case.layer, self)
        offered = only(prepared) if isinstance(prepared, Kernel) else prepared
        return [_after(reorders, each) if reorders else each for each in offered]

    def address(self, name: str) -> int:
        return self.tensors[name].address

    def scratch(self, size: int) -> Scratch:
        """Memory beside the tensors. It is reported as the kernel's workspace."""
        self._workspace_bytes += size
        return self.gpu.allocate(size, self.request.cleanup), size

    def ask(self, function: str, *arguments: object) -> Any:
        """The value that `function` writes to its last argument."""
        return self._library(function, self.handle, *arguments, OUT)

    def bind(self, function: str, *arguments: object) -> Launch:
        return self._library.bind(function, self.handle, *arguments)

    def kernel(
        self, implementation: str, *launches: Launch, masks: Callable[[], Arrays] | None = None
    ) -> Kernel:
        run, outputs = in_turn(*launches), self.tensors.outputs
        return Kernel(run, outputs, implementation, self._workspace_bytes, drawn_masks=masks)


def _after(reorders: list[Launch], candidate: Candidate) -> Candidate:
    """In a network, the calls that bring a layer's inputs into its layout are timed with it."""

    def build(cleanup: ExitStack) -> Kernel:
        kernel = candidate.build(cleanup)
        run = in_turn(*reorders, kernel.run)
        return replace(kernel, run=run, flags=(*kernel.flags, "reorders"))

    return replace(candidate, build=build)
