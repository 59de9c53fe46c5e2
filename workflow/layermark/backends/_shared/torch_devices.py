"""The devices that PyTorch names. Importing this file does not load PyTorch."""

import os
from abc import abstractmethod
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

from layermark.backends._shared.nvidia import check_tf32_override, loaded_cudnn
from layermark.backends._shared.torch_timing import Synchronised, event_queue
from layermark.core.axes import Precision
from layermark.core.case import Options
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.base import MARKED_RANGE, Device, Launch, Library, Sampler, in_turn
from layermark.devices.gpu import HELD_EXCLUSIVELY, NO_ROOM_FOR_A_CONTEXT, Gpu
from layermark.devices.gpu_platforms import CUDA, ROCM
from layermark.devices.gpu_timing import Launched, Queue
from layermark.devices.host import Host
from layermark.devices.nvml import Location, NoSensors, Sensors

_VARIABLES = {
    # A plug-in that is installed without its vendor's libraries would make the import fail.
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0",
    "PYTORCH_ENABLE_MPS_FALLBACK": "0",  # to the CPU
}


def load_torch() -> ModuleType:
    os.environ.update(_VARIABLES)
    try:
        return import_module("torch")
    except (ImportError, OSError) as error:
        advice = "Run `pip install '.[torch]'` in Layermark's checkout"
        raise Unavailable(f"PyTorch cannot be loaded: {error}. {advice}") from None


class Target(Device):
    has_channels_last: ClassVar[bool] = True

    def __init__(self, torch: Any, ordinal: int) -> None:
        self.torch, self.ordinal = torch, ordinal
        self.libraries: dict[str, Library] = {}

    @property
    @abstractmethod
    def address(self) -> str:
        """What PyTorch calls it."""

    def set_up(self, precision: Precision, options: Options) -> None:
        """PyTorch's settings belong to the process, so they are made again for each case."""
        if precision is Precision.TF32:
            raise Unsupported("PyTorch promises tf32 only on NVIDIA's GPUs, from Ampere on")

    def prefers_channels_last(self, precision: Precision) -> bool:
        return self.has_channels_last

    def resume_stream(self) -> bool:
        """Makes the timed stream the current one. True if another had been."""
        return False


class Cpu(Target, Host):
    address = "cpu"

    def set_up(self, precision: Precision, options: Options) -> None:
        super().set_up(precision, options)
        if options.threads:  # by itself, PyTorch takes no more than the physical cores
            self.torch.set_num_threads(options.threads)


class Card(Target):
    """One whose module in PyTorch has the functions of `torch.cuda`."""

    budget = Gpu.budget
    default_cache = Gpu.default_cache
    search_rules = Gpu.search_rules
    module_name: ClassVar[str]
    plug_in: ClassVar[str | None] = None
    cores_key: ClassVar[str]
    cache_key: ClassVar[str] = "L2_cache_size"
    _least_flush_bytes = ROCM.least_flush_bytes  # the larger, where the vendor has no figure

    def __init__(self, torch: Any, ordinal: int) -> None:
        super().__init__(torch, ordinal)
        if self.plug_in:
            try:
                loaded = import_module(self.plug_in)
            except (ImportError, OSError, RuntimeError) as error:
                raise Unavailable(f"the plug-in {self.plug_in} cannot be loaded: {error}") from None
            self.libraries[self.plug_in] = Library(loaded.__version__, str(loaded.__file__))
        self.module = getattr(torch, self.module_name)
        if not self.module.is_available():
            raise Unavailable(f"PyTorch {torch.__version__} finds no {self.module_name} device")
        if ordinal >= (count := self.module.device_count()):
            raise Unavailable(f"there is no {self.kind}:{ordinal}: {count} visible, counted from 0")

    @property
    def address(self) -> str:
        return f"{self.module_name}:{self.ordinal}"

    @cached_property
    def _cards(self) -> list[Any]:
        return list(map(self.module.get_device_properties, range(self.module.device_count())))

    @property
    def _card(self) -> Any:
        return self._cards[self.ordinal]

    def _lock_name(self, card: Any) -> str:
        """The same in every process, whichever cards that one sees."""
        return str(card.uuid)

    def describe(self) -> dict[str, Any]:
        card = self._card
        return {
            "name": card.name,
            "model": card.name,
            "cores": getattr(card, self.cores_key),
            "cache_bytes": getattr(card, self.cache_key),
            "memory_bytes": card.total_memory,
            "twins": {
                self._lock_name(other): ordinal
                for ordinal, other in enumerate(self._cards)
                if all(getattr(other, k) == getattr(card, k) for k in ("name", self.cores_key))
            },
        }

    @cached_property
    def _sensors(self) -> Sensors:
        return NoSensors()

    def _flusher(self, size: int) -> Launch:
        flush: Launch = self.torch.empty(size, dtype=self.torch.uint8, device=self.address).zero_
        return flush

    @cached_property
    def _queue(self) -> Queue:
        """Its first use is what creates a context on the card."""
        self.module.set_device(self.ordinal)
        size = max(2 * getattr(self._card, self.cache_key), self._least_flush_bytes)
        return event_queue(self.module, self._flusher(size), self._sensors)

    def free_bytes(self) -> int:
        self._queue.flush()  # its buffer is not free for a case to take
        self.module.empty_cache()
        return int(self.module.mem_get_info(self.ordinal)[0])

    def sampler(
        self, run: Launch, *, cold: bool, capturable: bool = True, prelude: Launch | None = None
    ) -> Sampler:
        return Launched(self._queue, run, cold, prelude)

    def other_processes(self) -> int | None:
        return self._sensors.other_processes()


class Cuda(Card):
    """AMD's too, in a PyTorch that is built for ROCm."""

    kind, module_name, cores_key = "gpu", "cuda", "multi_processor_count"

    def __init__(self, torch: Any, ordinal: int) -> None:
        super().__init__(torch, ordinal)
        self._platform = ROCM if torch.version.hip else CUDA
        self._least_flush_bytes = self._platform.least_flush_bytes  # as its rivals in a race have
        name = "miopen" if torch.version.hip else "cudnn"
        self.libraries[name] = Library(str(torch.backends.cudnn.version()), loaded_cudnn())

    def _location(self, card: Any) -> Location:
        bus = f"{card.pci_domain_id:04X}:{card.pci_bus_id:02X}:{card.pci_device_id:02X}.0"
        return Location.of(bus, card.name, str(card.uuid).replace("-", ""))

    def _lock_name(self, card: Any) -> str:
        return self._location(card).lock_name

    @cached_property
    def _sensors(self) -> Sensors:
        return self._platform.sensors(self._location(self._card))

    def describe(self) -> dict[str, Any]:
        """As the other backends do, or they could not share a label with this one."""
        card = self._card
        facts = {"major": card.major, "minor": card.minor, "gcnArchName": card.gcnArchName.encode()}
        own = {"model": self._platform.model(facts), "nvml": self._sensors.describe()}
        return super().describe() | own

    def free_bytes(self) -> int:
        """Also holds PyTorch to that. Under WSL the driver would go on in the host's memory."""
        try:
            free = super().free_bytes()
        except RuntimeError as error:  # only its words tell which of CUDA's errors it is
            if "busy or unavailable" in str(error):
                raise MemoryError(HELD_EXCLUSIVELY) from None
            if "out of memory" in str(error):
                raise MemoryError(NO_ROOM_FOR_A_CONTEXT) from None
            raise
        share = (free + self.module.memory_reserved(self.ordinal)) / self._card.total_memory
        self.module.set_per_process_memory_fraction(min(share, 1.0), self.ordinal)
        return free

    def set_up(self, precision: Precision, options: Options) -> None:
        if self._platform is ROCM or self._card.major < 8:
            super().set_up(precision, options)
        check_tf32_override(precision)
        if options.algorithm == "heuristic":
            raise Unsupported("PyTorch keeps what its search found, and would run that instead")
        cudnn, matmul = self.torch.backends.cudnn, self.torch.backends.cuda.matmul
        cudnn.benchmark = True
        # torch.compile still reads the older switches, which raise if they disagree with the newer.
        cudnn.allow_tf32 = matmul.allow_tf32 = is_tf32 = precision is Precision.TF32
        cudnn.conv.fp32_precision = matmul.fp32_precision = "tf32" if is_tf32 else "ieee"
        matmul.allow_fp16_reduced_precision_reduction = False
        matmul.allow_bf16_reduced_precision_reduction = False

    def prefers_channels_last(self, precision: Precision) -> bool:
        return self._platform is CUDA and precision is not Precision.F32  # for tensor cores

    def resume_stream(self) -> bool:
        if has_left := bool(self.module.current_stream() != self._queue.stream):
            self.module.set_stream(self._queue.stream)
        return has_left

    def marked_call(self, run: Launch, *, name: str, cold: bool) -> None:
        (self._queue.flush if cold else run)()
        self.module.synchronize()
        with (
            # A range belongs to a thread, and autograd would launch from a thread of its own.
            self.torch.autograd.set_multithreading_enabled(False),
            self.module.nvtx.range(name),
            self.module.nvtx.range(MARKED_RANGE),
        ):
            run()
            self.module.synchronize()


class Ascend(Card):
    kind = module_name = "npu"
    plug_in, cores_key = "torch_npu", "cube_core_num"
    has_channels_last = False

    def set_up(self, precision: Precision, options: Options) -> None:
        super().set_up(precision, options)
        self.module.conv.allow_hf32 = self.module.matmul.allow_hf32 = False  # Ascend's tf32
        self.module.config.allow_internal_format = False  # or nchw would be nchw in name only


class Intel(Card):
    kind = module_name = "xpu"
    cores_key, cache_key = "gpu_eu_count", "last_level_cache_size"

    def set_up(self, precision: Precision, options: Options) -> None:
        super().set_up(precision, options)
        self.torch.backends.mkldnn.allow_tf32 = False


class Apple(Card):
    """Its module has few of `torch.cuda`'s functions, and no streams."""

    kind = module_name = "mps"

    def describe(self) -> dict[str, Any]:
        metal = self.torch.backends.mps
        return {
            "name": metal.get_name(),
            "model": metal.get_name(),
            "cores": metal.get_core_count(),
            "memory_bytes": self.module.recommended_max_memory(),
            "twins": {self.kind: 0},
        }

    @cached_property
    def _flush(self) -> Launch:
        return self._flusher(CUDA.least_flush_bytes)

    def free_bytes(self) -> int:
        self._flush()
        self.module.empty_cache()
        return int(self.module.recommended_max_memory() - self.module.driver_allocated_memory())

    def sampler(
        self, run: Launch, *, cold: bool, capturable: bool = True, prelude: Launch | None = None
    ) -> Sampler:
        before_each = in_turn(prelude, self._flush if cold else None)
        return Synchronised(run, before_each, self.module.synchronize)

    def prefers_channels_last(self, precision: Precision) -> bool:
        return False


DEVICES: dict[str, type[Target]] = {each.kind: each for each in (Cpu, Cuda, Ascend, Intel, Apple)}
