"""A stand-in for NVML, on the pretend machine's clock. It has no call that changes a setting."""

# ruff: noqa: N802, N803, N816 - NVML's names

import sys as _sys
from types import SimpleNamespace as _Process

NVML_CLOCK_SM, NVML_CLOCK_MEM = 1, 2
nvmlClocksThrottleReasonSwPowerCap = 0x4
nvmlClocksThrottleReasonHwSlowdown = 0x8
nvmlClocksThrottleReasonSyncBoost = 0x10
nvmlClocksThrottleReasonSwThermalSlowdown = 0x20
nvmlClocksThrottleReasonHwThermalSlowdown = 0x40
nvmlClocksThrottleReasonHwPowerBrakeSlowdown = 0x80

_QUERY_US = 300


class NVMLError(Exception):
    pass


def _machine():
    return _sys.modules["cupy"].cuda._machine


def _sensor(handle, name):
    _machine().host_us += _QUERY_US
    if (value := _machine().sensors[handle - 1][name]) is None:
        raise NVMLError("Not Supported")
    return value


def nvmlInit():
    pass


def nvmlSystemGetDriverVersion():
    return "580.0"


def nvmlDeviceGetHandleByPciBusId(pciBusId):
    return int(pciBusId.split(":")[1], 16) + 1


def nvmlDeviceGetHandleByUUID(uuid):
    for handle, sensors in enumerate(_machine().sensors, 1):
        if sensors.get("uuid") == uuid:
            return handle
    raise NVMLError("Not Found")


def nvmlDeviceGetEnforcedPowerLimit(handle):
    return 700_000


def nvmlDeviceGetMaxClockInfo(handle, type):  # noqa: A002
    return {NVML_CLOCK_SM: 1500, NVML_CLOCK_MEM: 2000}[type]


def nvmlDeviceGetClockInfo(handle, type):  # noqa: A002
    if type == NVML_CLOCK_MEM:
        return 2000
    is_busy = _machine().queue_ends_us > _machine().host_us
    return _sensor(handle, "sm_mhz") if is_busy else 300


def nvmlDeviceGetCurrentClocksThrottleReasons(handle):
    return _machine().sensors[handle - 1]["throttle_bits"]


def nvmlDeviceGetTotalEnergyConsumption(handle):
    step_us = _sensor(handle, "energy_step_us")
    _machine().energy_lost_us += _sensor(handle, "lost_by_reading_us")
    counted_us = _machine().host_us // step_us * step_us - _machine().energy_lost_us
    return int(counted_us * _sensor(handle, "watts") / 1000)


def nvmlDeviceGetPowerUsage(handle):
    return 1000 * _sensor(handle, "watts")


def nvmlDeviceGetComputeRunningProcesses(handle):
    return [_Process(pid=pid) for pid in _sensor(handle, "computing")]


def nvmlDeviceGetGraphicsRunningProcesses(handle):
    return [_Process(pid=pid) for pid in _sensor(handle, "drawing")]


def nvmlDeviceGetProcessUtilization(handle, timeStamp):
    return [_Process(pid=pid, smUtil=use) for pid, use in _sensor(handle, "drawing").items()]
