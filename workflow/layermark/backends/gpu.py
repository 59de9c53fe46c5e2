"""A GPU as a device: memory, one stream and events, all through CuPy."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np

from layermark.backends.base import Device, Launch, Library, Sample
from layermark.core.axes import Layout
from layermark.core.errors import Unavailable
from layermark.core.tensors import Array, Shape

INSTALL_ADVICE = (
    "To get the CUDA libraries, go to Layermark's checkout and run `make setup`, or "
    "`pip install '.[cuda13]'` (`[cuda12]` for a driver older than 580)"
)

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_LEAST_FLUSH_BYTES = 256 << 20
_MOST_QUEUED = 32  # samples; more could fill the launch queue and block the host


class Gpu(Device):
    kind = "gpu"
    warm_up_seconds = 0.15
    default_cache = "cold"

    def __init__(self, ordinal: int) -> None:
        try:
            self.cupy = import_module("cupy")
            self.runtime = self.cupy.cuda.runtime
            self._count: int = self.runtime.getDeviceCount()
        except ImportError as error:
            cause = next(line for line in str(error).splitlines() if line.strip("= "))
            raise Unavailable(f"CuPy cannot be loaded: {cause}. {INSTALL_ADVICE}") from None
        except RuntimeError as error:
            raise Unavailable(f"CuPy finds no usable GPU: {error}") from None
        if ordinal >= self._count:
            raise Unavailable(f"there is no gpu:{ordinal}: {self._count} visible, counted from 0")
        self._ordinal = ordinal

    @property
    def libraries(self) -> dict[str, Library]:
        return {
            "cupy": Library(self.cupy.__version__, str(self.cupy.__file__)),
            "cuda_driver": Library(str(self.runtime.driverGetVersion()), ""),
        }

    def describe(self) -> dict[str, Any]:
        cards = [self.runtime.getDeviceProperties(ordinal) for ordinal in range(self._count)]
        card = cards[self._ordinal]
        return {
            "name": card["name"].decode(),
            "model": f"sm_{card['major']}{card['minor']}",
            "cores": card["multiProcessorCount"],
            "cache_bytes": card["l2CacheSize"],
            "memory_bytes": card["totalGlobalMem"],
            "clock_mhz": self._clock_khz() / 1000,
            "twins": {
                self.runtime.deviceGetPCIBusId(ordinal): ordinal
                for ordinal, other in enumerate(cards)
                if all(other[key] == card[key] for key in ("name", "multiProcessorCount"))
            },
        }

    @cached_property
    def capability(self) -> tuple[int, int]:
        card = self.runtime.getDeviceProperties(self._ordinal)
        return card["major"], card["minor"]

    def _clock_khz(self) -> int:
        return int(
            self.runtime.deviceGetAttribute(self.runtime.cudaDevAttrClockRate, self._ordinal)
        )

    @cached_property
    def stream(self) -> Any:
        """All work goes here. Its first use is what creates a context on the card."""
        self.runtime.setDevice(self._ordinal)
        stream = self.cupy.cuda.Stream(non_blocking=True)
        stream.use()
        return stream

    def free_bytes(self) -> int:
        self._flush()  # its buffer is not free for a case to take
        self.cupy.get_default_memory_pool().free_all_blocks()  # what earlier cases left there
        return int(self.runtime.memGetInfo()[0])

    def allocate(self, size: int, cleanup: ExitStack) -> int:
        """An address on the device; null for no bytes."""
        if not size:
            return 0
        self.stream.synchronize()
        try:
            address: int = self.runtime.malloc(size)
        except self.runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError(f"the GPU has no room for {size} more bytes") from None
            raise
        cleanup.callback(self.runtime.free, address)
        return address

    def copier(self, target: int, source: int, size: int) -> Launch:
        direction = self.runtime.memcpyDeviceToDevice
        return partial(self.runtime.memcpyAsync, target, source, size, direction, self.stream.ptr)

    def transfer(self, target: int, source: int, size: int, direction: int) -> None:
        self.runtime.memcpyAsync(target, source, size, direction, self.stream.ptr)
        self.stream.synchronize()

    @cached_property
    def _flush(self) -> Launch:
        cache = self.runtime.getDeviceProperties(self._ordinal)["l2CacheSize"]
        size = max(2 * cache, _LEAST_FLUSH_BYTES)
        address = self.allocate(size, ExitStack())  # kept for the life of the process
        return partial(self.runtime.memsetAsync, address, 0, size, self.stream.ptr)

    def time(self, run: Launch, count: int, *, cold: bool) -> list[Sample]:
        samples: list[Sample] = []
        while len(samples) < count:
            samples += self._time_queue(run, min(count - len(samples), _MOST_QUEUED), cold)
        return samples

    def _time_queue(self, run: Launch, count: int, cold: bool) -> list[Sample]:
        """Flushes keep the GPU busy while Python queues the calls, so that it is not timed."""
        stream, event = self.stream, self.cupy.cuda.Event
        intervals = [(event(), event()) for _ in range(count)]
        waited = []
        for _ in range(4 + count):
            self._flush()
        if not cold:
            run()  # refills the cache
        for start, stop in intervals:
            if cold:
                self._flush()
            start.record(stream)
            run()
            stop.record(stream)
            waited.append(start.done)
        stream.synchronize()
        times = (1000 * self.cupy.cuda.get_elapsed_time(*pair) for pair in intervals)
        return list(map(Sample, times, waited))


@dataclass(frozen=True)
class GpuTensor:
    """Bytes on the device. Types and layouts are converted on the host."""

    gpu: Gpu
    address: int
    shape: Shape
    dtype: np.dtype[Any]
    layout: Layout

    @property
    def size_bytes(self) -> int:
        return int(np.prod(self.shape)) * self.dtype.itemsize

    def write(self, array: Array) -> None:
        stored = np.ascontiguousarray(array.transpose(self.layout.order(array.ndim)), self.dtype)
        direction = self.gpu.runtime.memcpyHostToDevice
        self.gpu.transfer(self.address, stored.ctypes.data, self.size_bytes, direction)

    def read(self) -> Array:
        order = self.layout.order(len(self.shape))
        stored = np.empty([self.shape[axis] for axis in order], self.dtype)
        direction = self.gpu.runtime.memcpyDeviceToHost
        self.gpu.transfer(stored.ctypes.data, self.address, self.size_bytes, direction)
        return stored.transpose(np.argsort(order))

    def poison(self) -> None:
        self.gpu.runtime.memsetAsync(self.address, 0xFF, self.size_bytes, self.gpu.stream.ptr)
