"""A card's sensors, through NVML. They are only read: no setting is ever changed."""

import time
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, Self
from uuid import UUID

from layermark.devices.base import Clocks

# The reasons that mean a clock lower than the load asks for, by their names in NVML.
_THROTTLES = {
    "power_cap": "SwPowerCap",
    "hardware_slowdown": "HwSlowdown",
    "sync_boost": "SyncBoost",
    "thermal": "SwThermalSlowdown",
    "hardware_thermal": "HwThermalSlowdown",
    "power_brake": "HwPowerBrakeSlowdown",
}

# An idle desktop uses none of the card. A game or a video uses more than this share of its time.
_BUSY_DRAWING_PERCENT = 5


class Location(NamedTuple):
    """Where a GPU is, in terms that are the same in every process, whichever cards that sees."""

    bus_address: str
    instance: bytes | None = None  # the UUID of a MIG instance, which shares its card's address

    @classmethod
    def of(cls, bus_address: str, name: str, uuid_digits: str) -> Self:
        """CUDA names a MIG instance like this: NVIDIA A100-SXM4-40GB MIG 1g.5gb."""
        is_instance = "MIG" in name.split()
        return cls(bus_address, bytes.fromhex(uuid_digits)[:16] if is_instance else None)

    @property
    def lock_name(self) -> str:
        if self.instance is None:
            return self.bus_address
        # CuPy can cut a UUID short at a zero byte, and PyTorch's processes must take the same lock.
        return f"{self.bus_address}-{self.instance.partition(bytes(1))[0].hex()}"


class Sensors:
    """What a card, its driver or its container does not tell is None.

    A MIG instance has its card's clocks and its own processes. Power is known only for the whole
    card, so an instance has none.
    """

    def __init__(self, location: Location) -> None:
        self._card = self._own = None  # NVML's handles: of the card, and of our part of it
        self._absence = ""
        try:
            self._nvml = import_module("pynvml")
        except ImportError:
            self._absence = "nvidia-ml-py is not installed"
            return
        try:
            self._nvml.nvmlInit()
            # NVML counts the cards in another order than CUDA, and sees the hidden ones too.
            self._card = self._nvml.nvmlDeviceGetHandleByPciBusId(location.bus_address)
        except self._nvml.NVMLError as error:
            self._absence = str(error)
            return
        if location.instance is None:
            self._own = self._card
            return
        with suppress(self._nvml.NVMLError, ValueError):  # the latter for a UUID cut short
            self._own = self._nvml.nvmlDeviceGetHandleByUUID(f"MIG-{UUID(bytes=location.instance)}")

    def _read(self, handle: Any, quantity: str, *arguments: int) -> Any:
        if handle is None:
            return None
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{quantity}")(handle, *arguments)
        except self._nvml.NVMLError:
            return None

    def _read_if_whole(self, quantity: str) -> int | None:
        return self._read(self._card, quantity) if self._own is self._card else None

    def describe(self) -> dict[str, Any]:
        if self._card is None:
            return {"unavailable": self._absence}
        milliwatts = self._read(self._card, "EnforcedPowerLimit")
        return {
            "driver": self._nvml.nvmlSystemGetDriverVersion(),
            "power_limit_w": milliwatts and milliwatts / 1000,
            "max_sm_clock_mhz": self._read(self._card, "MaxClockInfo", self._nvml.NVML_CLOCK_SM),
            "max_memory_clock_mhz": self._read(
                self._card, "MaxClockInfo", self._nvml.NVML_CLOCK_MEM
            ),
        }

    def clocks(self) -> Clocks | None:
        if self._card is None:
            return None
        nvml, bits = self._nvml, self._read(self._card, "CurrentClocksThrottleReasons") or 0
        reasons = (
            reason
            for reason, name in _THROTTLES.items()
            if bits & getattr(nvml, f"nvmlClocksThrottleReason{name}")
        )
        sm, memory = (
            self._read(self._card, "ClockInfo", k)
            for k in (nvml.NVML_CLOCK_SM, nvml.NVML_CLOCK_MEM)
        )
        return Clocks(sm, memory, tuple(reasons))

    def millijoules(self) -> int | None:
        return self._read_if_whole("TotalEnergyConsumption")

    def watts(self) -> float | None:
        """The mean of the last second, or on an A100 and older cards the latest sample."""
        milliwatts = self._read_if_whole("PowerUsage")
        return milliwatts and milliwatts / 1000

    def other_processes(self) -> int | None:
        """How many others compute here, or draw more than an idle desktop does.

        This process must have a context on the card. It is left out by subtracting one, since in a
        container NVML knows it by another id.
        """
        if not (computing := self._read(self._own, "ComputeRunningProcesses")):
            return None
        drawing = {each.pid for each in self._read(self._own, "GraphicsRunningProcesses") or ()}
        if drawing := drawing - {each.pid for each in computing}:
            a_second_ago_us = int(1e6 * (time.time() - 1))
            uses = self._read(self._own, "ProcessUtilization", a_second_ago_us) or ()
            drawing &= {use.pid for use in uses if use.smUtil > _BUSY_DRAWING_PERCENT}
        return len(computing) - 1 + len(drawing)


class NoSensors(Sensors):
    def __init__(self, location: Location | None = None) -> None:
        self._card = self._own = None
        self._absence = "NVML reads NVIDIA's cards only"
