"""Handles, descriptors, and the rules that hold for every call."""

# ruff: noqa: N802 - MIOpen's names

from functools import wraps
from itertools import count
from types import SimpleNamespace

import numpy as np

from tests.cuda.fake.cupy._machine import machine
from tests.cuda.host_arrays import view

BAD_PARAMETER, INTERNAL_ERROR, NOT_IMPLEMENTED = 3, 5, 6
STATUSES = (
    *("Success", "NotInitialized", "InvalidValue", "BadParm", "AllocFailed", "InternalError"),
    *("NotImplemented", "UnknownError", "UnsupportedOp"),
)
_LAUNCH_US = 20


class Library:
    def __init__(self):
        self.objects, self._numbers = {}, count(1)
        self.database = {}  # the solvers that the find step has timed, by problem
        self.finds, self.refusals = 0, []
        self.hip_version, self.version = 70051831, (3, 5, 0)
        self.has_tf32, self.faulty_solver = False, None

    def create(self, pointer, **fields):
        pointer[0] = next(self._numbers)
        self.objects[pointer[0]] = SimpleNamespace(**fields)


library = Library()


class Refusal(Exception):
    def __init__(self, status, why):
        self.status, self.why = status, why


def require(holds, why, status=BAD_PARAMETER):
    if not holds:
        raise Refusal(status, why)


def support(holds, why):
    require(holds, why, NOT_IMPLEMENTED)


def get(number, kind):
    require(getattr(library.objects.get(number), "kind", None) == kind, f"no such {kind}")
    return library.objects[number]


def update(number, kind, **fields):
    vars(get(number, kind)).update(fields)


def scalar(pointer):
    return float(np.frombuffer(bytes(pointer.contents)[:4], np.float32)[0])


def require_plain(alpha, beta):
    require((scalar(alpha), scalar(beta)) == (1, 0), "only alpha=1 and beta=0")


def scratch(address, given, needed, dtype=np.uint8):
    """The caller has `given` bytes there, no fewer than `needed`."""
    require(given >= needed, "the workspace is too small")
    require(bool(address) == bool(given), "a workspace has an address or a size, but not both")
    return view(address, np.uint8, [given], [1])[:needed].view(dtype) if given else np.empty(0)


def query(body, kind="handle"):
    @wraps(body)
    def checked(handle, *arguments):
        require(get(handle, kind).device == machine.device, "the handle is of another device")
        return body(*arguments)

    return checked


def launch(body, kind="handle"):
    """`body` may return how much longer than a launch it takes."""

    @wraps(body)
    def timed(handle, *arguments):
        stream = get(handle, kind).stream
        # Legal on a GPU, but the work would escape the events that time it.
        require(stream in machine.streams, "the handle has no stream")
        microseconds = query(body, kind)(handle, *arguments) or 0
        machine.enqueue(stream, body.__name__, _LAUNCH_US + microseconds)

    return timed


def miopenCreateWithStream(handle, stream):
    library.create(handle, kind="handle", device=machine.device, stream=stream)


def miopenGetVersion(major, minor, patch):
    major[0], minor[0], patch[0] = library.version


def miopenGetErrorString(status):
    return f"miopenStatus{STATUSES[status]}".encode()


def _lifetime(kind):
    def destroy(number):
        get(number, kind)
        del library.objects[number]

    return {
        f"miopenCreate{kind}Descriptor": lambda pointer: library.create(pointer, kind=kind),
        f"miopenDestroy{kind}Descriptor": destroy,
    }


for _kind in ("Tensor", "Convolution", "Pooling", "LRN", "Activation", "Dropout"):
    globals().update(_lifetime(_kind))
