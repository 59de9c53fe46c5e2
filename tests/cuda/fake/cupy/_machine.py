"""Two pretend GPUs: their memory, and a clock for the host and one for the queue of work.

Work is done at once, but is accounted for as if it were queued, so times are the same every run.
"""

import ctypes
import os
from collections import deque
from functools import cached_property, partial

LIBRARY_VARIABLE = "HOST_DOUBLE_LIBRARY"
CALL_US = 2  # of the host's time, to queue anything

_ADDRESS, _SIZE, _INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_PROTOTYPES = {
    "double_allocate": (_ADDRESS, [_SIZE]),
    "double_free": (None, [_ADDRESS]),
    "double_fill": (None, [_ADDRESS, _INT, _SIZE]),
    "double_is_allocated": (_INT, [_ADDRESS, _SIZE]),
    "double_new_stream": (_ADDRESS, []),
    "double_capture": (None, [_ADDRESS]),
    "double_replay": (_INT, [_ADDRESS]),
}
_SWITCHES = {
    "device": 0,
    "faulty_algorithm": -1,
    "refusal": 3000,
    "hides_fma": 0,
}


def _card():
    return {
        "name": b"host double (not a GPU)",
        "major": 9,
        "minor": 0,
        "multiProcessorCount": 4,
        "clockRate": 1_500_000,
        "l2CacheSize": 1 << 20,
        "totalGlobalMem": 4 << 30,
    }


def _sensors():
    """None is a sensor that the card lacks."""
    clocks = {"sm_mhz": 1400, "throttle_bits": 0}
    energy = {"watts": 400, "energy_step_us": 100_000, "lost_by_reading_us": 0}
    return clocks | energy | {"computing": [1], "drawing": {}}  # each one's use, in percent


class Machine:
    def __init__(self):
        self.cards = [_card(), _card()]
        self.sensors = [_sensors(), _sensors()]
        self.allocations = {}  # the device and the size, by address
        self.pooled_bytes = 0  # that CuPy's pool holds on to
        self.pool_limit = 0
        self.context_error = 0  # the status with which the driver refuses this process a context
        self.overcommits = False  # as the driver does under WSL
        self.streams = set()
        self.current_stream = None
        self.entered_streams = [None]  # by `with`, over the default one
        self.host_us = self.queue_ends_us = self.event_us = self.energy_lost_us = 0.0
        self.queued = deque(maxlen=1000)  # the names of the latest work
        self.recording = None  # during a capture, the work so far; false once it is spoilt

    @cached_property
    def library(self):
        library = ctypes.CDLL(os.environ[LIBRARY_VARIABLE])
        for name, (result, parameters) in _PROTOTYPES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, parameters
        return library

    def switch(self, name):
        """One of the variables that double.h lists."""
        kind = ctypes.c_double if name == "busy_us" else ctypes.c_int
        return kind.in_dll(self.library, f"double_{name}")

    def restart(self):
        for address in self.allocations:
            self.library.double_free(address)
        for name, value in (_SWITCHES | {"busy_us": 0}).items():
            self.switch(name).value = value
        self.__init__()

    @property
    def device(self):
        return self.switch("device").value

    def sleep(self, seconds):
        self.host_us += 1e6 * seconds

    def free_bytes(self):
        used = sum(size for device, size in self.allocations.values() if device == self.device)
        return self.cards[self.device]["totalGlobalMem"] - used - self.pooled_bytes

    def leave_stream(self):
        """As in CuPy, this forgets whichever stream `use` had chosen."""
        self.entered_streams.pop()
        self.current_stream = self.entered_streams[-1]

    def begin_capture(self):
        self.recording = work = []
        self._recorder = ctypes.CFUNCTYPE(None, _ADDRESS)(
            lambda launch: work.append(partial(self._replay, launch))
        )
        self.library.double_capture(self._recorder)

    def _replay(self, launch):
        assert self.library.double_replay(launch) == 0
        return 0  # the library accounts for its time

    def end_capture(self):
        self.library.double_capture(None)
        work, self.recording = self.recording, None
        if work is False:
            raise RuntimeError("cudaErrorStreamCaptureInvalidated")
        return work

    def refuse_in_capture(self, name):
        if self.recording is not None:
            self.recording = False
            raise RuntimeError(f"cudaErrorStreamCaptureUnsupported: {name}")

    def submit(self, stream, name, microseconds, work):
        """Work that a graph can hold."""

        def done():
            work()
            return microseconds

        if self.recording is None:
            self.enqueue(stream, name, done())
        else:
            self.recording.append(done)

    def enqueue(self, stream, name, microseconds):
        """Returns when the work will end."""
        self.refuse_in_capture(name)
        if stream not in self.streams:
            raise RuntimeError(f"{name} on the default stream, where no event would time it")
        native = self.switch("busy_us")  # what the library has launched since
        self.host_us += CALL_US
        self.queue_ends_us = max(self.queue_ends_us, self.host_us) + native.value + microseconds
        native.value = 0
        self.queued.append(name)
        return self.queue_ends_us


machine = Machine()
