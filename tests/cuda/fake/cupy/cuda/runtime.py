"""The CUDA runtime's calls, with every address checked."""

# ruff: noqa: N802, N816 - CuPy's names

import ctypes as _ctypes

from .._machine import machine as _machine

is_hip = False
memcpyHostToDevice, memcpyDeviceToHost, memcpyDeviceToDevice = 1, 2, 3
streamCaptureModeThreadLocal = 1

_INVALID_VALUE, _OUT_OF_MEMORY, _INVALID_DEVICE, _NOT_READY = 1, 2, 101, 600
_BYTES_PER_US = 2**21


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


def _require(holds, status=_INVALID_VALUE):
    if not holds:
        raise CUDARuntimeError(status)


def _on_device(address, size):
    return bool(_machine.library.double_is_allocated(address, size))


def driverGetVersion():
    return 13000


def getDeviceCount():
    return len(_machine.cards)


def getDeviceProperties(device):
    _require(0 <= device < getDeviceCount(), _INVALID_DEVICE)
    return dict(_machine.cards[device])


def deviceGetPCIBusId(device):
    is_instance = b"MIG" in _machine.cards[device]["name"]
    return f"FFFF:{0 if is_instance else device:02X}:00.0"


def setDevice(device):
    _require(0 <= device < getDeviceCount(), _INVALID_DEVICE)
    _require(not _machine.context_error, _machine.context_error)
    _machine.switch("device").value = device


def deviceSynchronize():
    _machine.host_us = max(_machine.host_us, _machine.queue_ends_us)


def eventCreateWithFlags(flags):
    _require(is_hip or not flags)
    return flags  # all there is to an event's handle


def eventDestroy(event):
    pass


def memGetInfo():
    return _machine.free_bytes(), _machine.cards[_machine.device]["totalGlobalMem"]


def malloc(size):
    _machine.refuse_in_capture("malloc")
    _require(_machine.overcommits or size <= _machine.free_bytes(), _OUT_OF_MEMORY)
    address = _machine.library.double_allocate(size)
    _machine.allocations[address] = (_machine.device, size)
    return address


def free(ptr):
    _require(_machine.allocations.pop(ptr, None))
    _machine.library.double_free(ptr)


def memcpyAsync(dst, src, size, kind, stream):
    _require(_on_device(dst, size) == (kind != memcpyDeviceToHost))
    _require(_on_device(src, size) == (kind != memcpyHostToDevice))
    microseconds = 12 + size / _BYTES_PER_US
    _machine.submit(stream, "memcpy", microseconds, lambda: _ctypes.memmove(dst, src, size))


def memsetAsync(ptr, value, size, stream):
    _require(_on_device(ptr, size))
    _machine.enqueue(stream, "memset", size / _BYTES_PER_US)
    _machine.library.double_fill(ptr, value, size)
