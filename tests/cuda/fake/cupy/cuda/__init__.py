"""Streams, events, graphs and the memory pool."""

from .._machine import machine as _machine
from . import nvtx as nvtx
from . import runtime as runtime

_GRAPH_US = 3  # to start one
_NO_SYSTEM_FENCE, _FENCE_US = 0x20000000, 5  # HIP's


class Stream:
    def __init__(self, *, non_blocking=False):
        self.ptr = _machine.library.double_new_stream()
        _machine.streams.add(self.ptr)

    def use(self):
        _machine.current_stream = self.ptr

    def __enter__(self):
        _machine.entered_streams.append(self.ptr)
        self.use()
        return self

    def __exit__(self, *args):
        _machine.leave_stream()

    def synchronize(self):
        _machine.host_us = _machine.enqueue(self.ptr, "synchronize", 0)

    def begin_capture(self, mode):
        assert mode == runtime.streamCaptureModeThreadLocal  # the default lets allocations pass
        _machine.begin_capture()

    def end_capture(self):
        return Graph(_machine.end_capture())


def get_current_stream():
    stream = object.__new__(Stream)
    stream.ptr = _machine.current_stream
    return stream


class Graph:
    def __init__(self, work):
        self._work = work

    def upload(self, stream):
        _machine.enqueue(stream.ptr, "upload", 0)

    def launch(self, stream):
        _machine.enqueue(stream.ptr, "graph", _GRAPH_US + sum(work() for work in self._work))


class Event:
    def __init__(self):
        self.ptr, self._at_us = runtime.eventCreateWithFlags(0), 0.0

    def record(self, stream):
        fences = runtime.is_hip and not self.ptr & _NO_SYSTEM_FENCE
        self._at_us = _machine.enqueue(stream.ptr, "event", _machine.event_us + fences * _FENCE_US)

    @property
    def done(self):
        return self._at_us <= _machine.host_us


def get_elapsed_time(start_event, end_event):
    if not (start_event.done and end_event.done):
        raise runtime.CUDARuntimeError(runtime._NOT_READY)
    return (end_event._at_us - start_event._at_us) / 1000


class MemoryPool:
    def total_bytes(self):
        return _machine.pooled_bytes

    def set_limit(self, size=None, fraction=None):
        _machine.pool_limit = size

    def free_all_blocks(self):
        _machine.pooled_bytes = 0
