"""Starts `layermark.measure.MODULE` under any interpreter: python -P launch.py MODULE ARGUMENTS

A job's environment need not have Layermark installed. The package is loaded by its path, since
PYTHONPATH would also expose whatever is installed beside it.
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def _load_before_numpy(library: str) -> None:
    """NumPy would bind the system's libstdc++, which is too old for some builds of oneDNN."""
    allowed = os.sched_getaffinity(0)
    with suppress(OSError):  # the backend says why
        ctypes.CDLL(library)
    # OpenMP may have pinned this thread, and NumPy's BLAS would then verify on that core alone.
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, allowed)
    import_module("numpy")
    os.sched_setaffinity(0, pinned)


def main(module: str, *arguments: str) -> None:
    # Whatever is stored is whole at any moment, so these need no handling and no traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # No job outlives Snakemake, and no hung kernel the supervisor that holds the device's lock.
    if module != "profiling":  # whose parent is the profiler's business
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if module == "worker":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if module == "worker" and (library := os.getenv("LAYERMARK_WORKER_PRELOAD")):
        _load_before_numpy(library)
    spec = spec_from_file_location("layermark", Path(__file__).with_name("__init__.py"))
    assert spec and spec.loader
    sys.modules["layermark"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["layermark"])
    import_module(f"layermark.measure.{module}").main(*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
