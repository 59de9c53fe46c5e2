"""Memory that oneDNN owns, in whatever layout it chose, and the way to and from NumPy."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from layermark.backends.onednn._engine import Engine
from layermark.core.tensors import Array, Shape
from layermark.devices.base import Launch
from layermark.devices.host import page_aligned
from layermark.devices.native import OUT

# A view of a layer's array whose elements, in row-major order, are those of oneDNN's tensor.
View = Callable[[Array], Array]

BLOCKS = {"nChw16c": 16, "nChw8c": 8}  # the channels that a tag keeps together


def unchanged(array: Array) -> Array:
    return array


def in_stored_order(array: Array, tag: str) -> Array:
    """A view of images whose axes are in the order of `tag`. The channels fill their blocks."""
    n, c, *image = array.shape
    block = c if tag == "nhwc" else BLOCKS.get(tag, 1)
    return np.moveaxis(array.reshape(n, c // block, block, *image), 2, -1)


class Memory:
    def __init__(
        self, engine: Engine, descriptor: int, cleanup: ExitStack, address: int | None = None
    ) -> None:
        self.engine, self.descriptor = engine, descriptor
        self.size_bytes = engine.size(descriptor)
        if address is None:
            buffers = [page_aligned(self.size_bytes)]
            cleanup.callback(buffers.clear)
            address = buffers[0].ctypes.data
        arguments = (descriptor, engine.handle, address)
        self.handle = engine.create("memory", "dnnl_memory_create", *arguments, cleanup=cleanup)

    @contextmanager
    def mapped(self) -> Iterator[Array]:
        address = self.engine.dnnl("dnnl_memory_map_data", self.handle, OUT)
        yield np.asarray((ctypes.c_uint8 * self.size_bytes).from_address(address))
        self.engine.dnnl("dnnl_memory_unmap_data", self.handle, address)

    def write(self, array: Array) -> None:
        with ExitStack() as cleanup:
            plain = self._plain(array, cleanup)
            with plain.mapped() as raw:
                raw.view(array.dtype).reshape(array.shape)[...] = array
            plain._reorder_to(self, cleanup)

    def read_into(self, array: Array) -> None:
        with ExitStack() as cleanup:
            plain = self._plain(array, cleanup)
            self._reorder_to(plain, cleanup)
            with plain.mapped() as raw:
                array[...] = raw.view(array.dtype).reshape(array.shape)

    def _plain(self, array: Array, cleanup: ExitStack) -> Self:
        """This memory if it is row-major, or else a new one that is.

        If it can, that one lies on `array` itself, and NumPy skips a copy between the two.
        """
        engine = self.engine
        descriptor = engine.describe(engine.shape(self.descriptor), array.dtype, "plain", cleanup)
        if engine.dnnl("dnnl_memory_desc_equal", descriptor, self.descriptor):
            return self
        size = engine.dnnl("dnnl_memory_desc_get_size", descriptor)
        fits = array.flags.c_contiguous and array.nbytes == size
        return type(self)(engine, descriptor, cleanup, array.ctypes.data if fits else None)

    def _reorder_to(self, target: Self, cleanup: ExitStack) -> None:
        if target is not self:
            self.reorder(target, cleanup)()

    def reorder(self, target: Self, cleanup: ExitStack) -> Launch:
        engine = self.engine
        ends = (self.descriptor, engine.handle, target.descriptor, engine.handle, None)
        function = "dnnl_reorder_primitive_desc_create"
        reorder = engine.create("primitive_desc", function, *ends, cleanup=cleanup)
        return engine.launcher(reorder, {"SRC": self.handle, "DST": target.handle}, cleanup)

    def seen_as(self, descriptor: int, cleanup: ExitStack, offset: int = 0) -> Self:
        if not offset and self.engine.dnnl("dnnl_memory_desc_equal", descriptor, self.descriptor):
            return self
        address = self.engine.dnnl("dnnl_memory_get_data_handle", self.handle, OUT)
        return type(self)(self.engine, descriptor, cleanup, address + offset)


@dataclass(frozen=True)
class OutputMemory:
    memory: Memory
    shape: Shape
    dtype: np.dtype[Any]
    view: View
    finish: Callable[[Array], Array]
    tag: str  # that its plan was made for

    def poison(self) -> None:
        with self.memory.mapped() as raw:
            raw.fill(0xFF)

    def read(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        self.memory.read_into(self.view(array))
        return self.finish(array)

    def write(self, array: Array) -> None:
        self.memory.write(self.view(array))

    def handed_on(
        self, descriptor: int, tag: str, cleanup: ExitStack
    ) -> tuple[Memory, list[Launch]]:
        """As the next primitive wants it: these very bytes, or else a copy and its reorder."""
        engine = self.memory.engine

        def as_images(descriptor: int, tag: str) -> int:
            if engine.shape(descriptor) == self.shape:
                return descriptor
            order = "nchw" if tag == "any" else tag  # that of the elements in a row
            return engine.describe(self.shape, self.dtype, order, cleanup)

        ours, theirs = as_images(self.memory.descriptor, self.tag), as_images(descriptor, tag)
        if engine.dnnl("dnnl_memory_desc_equal", ours, theirs):
            return self.memory.seen_as(descriptor, cleanup), []
        copy = Memory(engine, descriptor, cleanup)
        source, target = self.memory.seen_as(ours, cleanup), copy.seen_as(theirs, cleanup)
        return copy, [source.reorder(target, cleanup)]
