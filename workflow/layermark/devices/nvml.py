"""A card's sensors, through NVML. They are only read: no setting is ever changed."""

from importlib import import_module
from typing import Any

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


class Sensors:
    """What a card, its driver or its container does not tell is None."""

    def __init__(self, bus_address: str) -> None:
        self._handle, self._absence = None, ""
        try:
            self._nvml = import_module("pynvml")
        except ImportError:
            self._absence = "nvidia-ml-py is not installed"
            return
        try:
            self._nvml.nvmlInit()
            # NVML counts the cards in another order than CUDA, and sees the hidden ones too.
            self._handle = self._nvml.nvmlDeviceGetHandleByPciBusId(bus_address)
        except self._nvml.NVMLError as error:
            self._absence = str(error)

    def _read(self, quantity: str, *arguments: int) -> Any:
        if self._handle is None:
            return None
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{quantity}")(self._handle, *arguments)
        except self._nvml.NVMLError:
            return None

    def describe(self) -> dict[str, Any]:
        if self._handle is None:
            return {"unavailable": self._absence}
        milliwatts = self._read("EnforcedPowerLimit")
        return {
            "driver": self._nvml.nvmlSystemGetDriverVersion(),
            "power_limit_w": milliwatts and milliwatts / 1000,
            "max_sm_clock_mhz": self._read("MaxClockInfo", self._nvml.NVML_CLOCK_SM),
            "max_memory_clock_mhz": self._read("MaxClockInfo", self._nvml.NVML_CLOCK_MEM),
        }

    def clocks(self) -> Clocks | None:
        if self._handle is None:
            return None
        nvml, bits = self._nvml, self._read("CurrentClocksThrottleReasons") or 0
        reasons = (
            reason
            for reason, name in _THROTTLES.items()
            if bits & getattr(nvml, f"nvmlClocksThrottleReason{name}")
        )
        sm, memory = (self._read("ClockInfo", k) for k in (nvml.NVML_CLOCK_SM, nvml.NVML_CLOCK_MEM))
        return Clocks(sm, memory, tuple(reasons))

    def millijoules(self) -> int | None:
        total: int | None = self._read("TotalEnergyConsumption")
        return total

    def watts(self) -> float | None:
        """The mean of the last second, or on an A100 and older cards the latest sample."""
        milliwatts: int | None = self._read("PowerUsage")
        return milliwatts and milliwatts / 1000

    def other_processes(self) -> int | None:
        """We must be on the card. We go by the count, for a container gives us another id."""
        if not (computing := self._read("ComputeRunningProcesses")):
            return None
        drawing = {process.pid for process in self._read("GraphicsRunningProcesses") or ()}
        return len(computing) - 1 + len(drawing - {process.pid for process in computing})


class NoSensors(Sensors):
    def __init__(self, bus_address: str) -> None:
        self._handle, self._absence = None, "NVML reads NVIDIA's cards only"
