"""A GPU as a device: memory and one stream, through CuPy."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from importlib import import_module
from shutil import which
from typing import Any

import numpy as np

from layermark.core.errors import Unavailable
from layermark.core.tensors import Array
from layermark.devices.base import (
    MARKED_RANGE,
    Budget,
    Calculator,
    Device,
    Launch,
    Library,
    Sampler,
    SearchRules,
)
from layermark.devices.gpu_platforms import CUDA, ROCM, Platform
from layermark.devices.gpu_timing import Launched, Queue
from layermark.devices.nvml import Location

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation, and hipErrorOutOfMemory
_BUSY = 46  # cudaErrorDevicesUnavailable
_PIECE = 1 << 23  # elements of a reference at a time; its temporaries take some dozens as many

# Either is a MemoryError, on which contenders that would take turns are measured one at a time.
NO_ROOM_FOR_A_CONTEXT = "the GPU has no room for this process's context"
HELD_EXCLUSIVELY = "another process holds the GPU, whose compute mode is exclusive"


class Gpu(Device):
    kind = "gpu"
    budget = Budget(warm_up=0.15, least_sampling=0.02, most_sampling=0.25)
    default_cache = "cold"
    search_rules = SearchRules(turn_seconds=0.005, margin=1.005, decisive_leads=(2, 1.1, 1.03, 1))

    def __init__(self, ordinal: int, needed: Platform | None = None) -> None:
        try:
            self.cupy = import_module("cupy")
        except ImportError as error:
            lines = str(error.__cause__ or error).splitlines()  # CuPy wraps it in a banner
            cause = next(line for line in lines if line.strip("= "))
            advice = needed.advice if needed else f"{CUDA.advice}. {ROCM.advice}"
            raise Unavailable(f"CuPy cannot be loaded: {cause}. {advice}") from None
        self.runtime = self.cupy.cuda.runtime
        self._platform = ROCM if self.runtime.is_hip else CUDA
        if needed and needed is not self._platform:
            raise Unavailable(
                f"this backend is for {needed.vendor} GPUs, with CuPy for {needed.name}, and the "
                f"CuPy here is for {self._platform.vendor}'s {self._platform.name}"
            )
        if self._platform is ROCM and not which("hipcc"):  # else only large cases would fail
            raise Unavailable("CuPy needs hipcc to compile its kernels. Add ROCm's `bin` to PATH")
        try:
            self._count: int = self.runtime.getDeviceCount()
        except RuntimeError as error:
            raise Unavailable(f"CuPy finds no usable GPU: {error}") from None
        if ordinal >= self._count:
            raise Unavailable(f"there is no gpu:{ordinal}: {self._count} visible, counted from 0")
        self.ordinal = ordinal
        self._sensors = self._platform.sensors(self._location(ordinal))

    def _location(self, ordinal: int) -> Location:
        card = self.runtime.getDeviceProperties(ordinal)
        name, uuid = card["name"].decode(), card.get("uuid", b"").hex()
        return Location.of(self.runtime.deviceGetPCIBusId(ordinal), name, uuid)

    @property
    def libraries(self) -> dict[str, Library]:
        return {
            "cupy": Library(self.cupy.__version__, str(self.cupy.__file__)),
            self._platform.driver: Library(str(self.runtime.driverGetVersion()), ""),
        }

    def describe(self) -> dict[str, Any]:
        cards = [self.runtime.getDeviceProperties(ordinal) for ordinal in range(self._count)]
        card = cards[self.ordinal]
        return {
            "name": card["name"].decode(),
            "model": self._platform.model(card),
            "cores": card["multiProcessorCount"],
            "cache_bytes": card["l2CacheSize"],
            "memory_bytes": card["totalGlobalMem"],
            "clock_mhz": card["clockRate"] / 1000,  # on ROCm, CuPy misnumbers the attributes
            "nvml": self._sensors.describe(),
            "twins": {
                self._location(ordinal).lock_name: ordinal
                for ordinal, other in enumerate(cards)
                if all(other[key] == card[key] for key in ("name", "multiProcessorCount"))
            },
        }

    @cached_property
    def capability(self) -> tuple[int, int]:
        card = self.runtime.getDeviceProperties(self.ordinal)
        return card["major"], card["minor"]

    @cached_property
    def stream(self) -> Any:
        """All work goes here. Its first use is what creates a context on the card."""
        try:
            self.runtime.setDevice(self.ordinal)
            stream = self.cupy.cuda.Stream(non_blocking=True)
        except self.runtime.CUDARuntimeError as error:
            causes = {_OUT_OF_MEMORY: NO_ROOM_FOR_A_CONTEXT, _BUSY: HELD_EXCLUSIVELY}
            if error.status in causes:
                raise MemoryError(causes[error.status]) from None
            raise
        # Entered for good. `use` would hold only until some `with` block on a stream ends, and
        # `asnumpy` has one. CuPy would then launch on the default stream, outside our events.
        return ExitStack().enter_context(stream)

    def free_bytes(self) -> int:
        """Also holds CuPy's arrays to what is free now, for the reason given in `allocate`."""
        self._queue.flush()  # its buffer is not free for a case to take
        pool = self.cupy.get_default_memory_pool()
        pool.free_all_blocks()  # what earlier cases left there
        free = int(self.runtime.memGetInfo()[0])
        pool.set_limit(size=pool.total_bytes() + free)
        return free

    def allocate(self, size: int, cleanup: ExitStack) -> int:
        """An address on the device; null for no bytes."""
        if not size:
            return 0
        self.stream.synchronize()
        no_room = MemoryError(f"the GPU has no room for {size} more bytes")
        # Under WSL the driver grants more than the card has, from the host's far slower memory.
        if size > self.runtime.memGetInfo()[0]:
            raise no_room
        try:
            address: int = self.runtime.malloc(size)
        except self.runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise no_room from None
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
    def _queue(self) -> Queue:
        cache = self.runtime.getDeviceProperties(self.ordinal)["l2CacheSize"]
        size = max(2 * cache, self._platform.least_flush_bytes)
        address = self.allocate(size, ExitStack())  # kept for the life of the process
        flush = partial(self.runtime.memsetAsync, address, 0, size, self.stream.ptr)
        return Queue(self.cupy.cuda, self.stream, flush, self._sensors, self._platform.event_flags)

    def sampler(
        self, run: Launch, *, cold: bool, capturable: bool = True, prelude: Launch | None = None
    ) -> Sampler:
        launched = Launched(self._queue, run, cold, prelude)
        in_graph = capturable and not (cold or prelude) and self._platform.has_graphs
        return (in_graph and launched.captured()) or launched

    def marked_call(self, run: Launch, *, name: str, cold: bool) -> None:
        (self._queue.flush if cold else run)()
        self.stream.synchronize()
        with ExitStack() as ranges:
            for each in (name, MARKED_RANGE):  # the outer one tells the runs of a process apart
                self.cupy.cuda.nvtx.RangePush(each)
                ranges.callback(self.cupy.cuda.nvtx.RangePop)
            run()
            self.stream.synchronize()

    @contextmanager
    def calculator(self) -> Iterator[Calculator]:
        self.stream.use()
        try:
            yield Calculator(self.cupy, self._widen, _PIECE)
        finally:
            self.cupy.get_default_memory_pool().free_all_blocks()

    def _widen(self, array: Array) -> Array:
        """Sent as it lies in memory: the GPU is far quicker to reorder and to convert it."""
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        stored = array.transpose(order)
        if array.dtype.name.startswith(("bfloat", "float8")):  # which CuPy hardly has
            stored = stored.astype(np.float32)
        back = tuple(map(order.index, range(array.ndim)))
        return self.cupy.asarray(stored).transpose(back).astype(np.float64, order="C")

    def other_processes(self) -> int | None:
        return self._sensors.other_processes()
