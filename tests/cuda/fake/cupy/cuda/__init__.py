"""Streams, events and the memory pool."""

from .._machine import machine as _machine
from . import runtime as runtime


class Stream:
    def __init__(self, *, non_blocking=False):
        self.ptr = _machine.library.double_new_stream()
        _machine.streams.add(self.ptr)

    def use(self):
        _machine.current_stream = self.ptr

    def synchronize(self):
        _machine.host_us = _machine.enqueue(self.ptr, "synchronize", 0)


class Event:
    def __init__(self):
        self._at_us = 0.0

    def record(self, stream):
        self._at_us = _machine.enqueue(stream.ptr, "event", 0)

    @property
    def done(self):
        return self._at_us <= _machine.host_us


def get_elapsed_time(start_event, end_event):
    if not (start_event.done and end_event.done):
        raise runtime.CUDARuntimeError(runtime._NOT_READY)
    return (end_event._at_us - start_event._at_us) / 1000


class MemoryPool:
    def free_all_blocks(self):
        _machine.pooled_bytes = 0
