"""Loaded into every process of a test's workflow. Workers keep a log, hurry, and fail to order.

`faults.json`, in the study's folder, maps a layer's `c` to what goes wrong with it. A
contender's `env.PLANTED` does so for that contender alone.
"""

import ctypes
import json
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

TURNS = []
EVENTS = Path("events.jsonl")
JOB = os.environ.get("SLURM_JOB_ID")
NODE = os.environ.get("SLURMD_NODENAME")
GIVEN_CARD = JOB and os.environ.get("CUDA_VISIBLE_DEVICES")


def note(event, request):
    entry = {"event": event, "case": request.case.id, "job": JOB, "node": NODE}
    entry["worker"] = int(GIVEN_CARD or 0) + int(sys.orig_argv[-1].partition(":")[2] or 0)
    with EVENTS.open("a") as log:
        print(json.dumps(entry | {"pid": os.getpid(), "supervisor": os.getppid()}), file=log)


def wait_for_a_second_gpu(kernel):
    while len({json.loads(line)["worker"] for line in EVENTS.read_text().splitlines()}) < 2:
        time.sleep(0.05)
    return kernel


def refuse(error):
    raise error


def spoil_the_context(kernel):
    """As on a GPU, all later work of this process fails too."""
    error = RuntimeError("planted: illegal address")
    sys.modules["cupy"].cuda._machine.enqueue = lambda *_: refuse(error)
    return kernel


def wait_for_a_file(kernel):
    while not Path("go on").exists():
        time.sleep(0.02)
    return kernel


def crash_in_a_turn():
    if TURNS:
        signal.raise_signal(signal.SIGSEGV)


def others():
    """The live workers of this supervisor that have logged a call or taken memory."""
    pids = {path.suffix[1:] for path in Path().glob("present.*")} - {str(os.getpid())}
    return [path for pid in pids if (path := Path(f"/proc/{pid}/stat")).exists()]


def log_a_call():
    Path(f"present.{os.getpid()}").touch()
    states = "".join(path.read_text().rpartition(") ")[2][0] for path in others())
    with Path("calls").open("a") as log:
        print(os.getpid(), states or "-", file=log)


def need_all_memory(kernel):
    if others():
        raise MemoryError("planted")
    Path(f"present.{os.getpid()}").touch()
    return kernel


def after(extra, kernel):
    return replace(kernel, run=lambda: (kernel.run(), extra()))


def note_turns():
    from layermark.measure import timer

    plain = timer.time_in_turns

    def noted(*arguments, next_turn, **keys):
        return plain(*arguments, lambda last: next_turn(last) and not TURNS.append(1), **keys)

    timer.time_in_turns = noted


FAULTS = {
    "waits_for_a_file": wait_for_a_file,
    "crashed_in_a_turn": partial(after, crash_in_a_turn),
    "logs_calls": partial(after, log_a_call),
    "needs_all_memory": need_all_memory,
    "tenfold": lambda kernel: after(lambda: [kernel.run() for _ in range(9)], kernel),
    "cuda_fault": spoil_the_context,
    None: lambda kernel: kernel,
    "slow": lambda kernel: time.sleep(0.08) or kernel,
    "wrong": lambda kernel: replace(kernel, run=lambda: None),
    "crashed": lambda kernel: replace(kernel, run=lambda: signal.raise_signal(signal.SIGSEGV)),
    "killed": lambda kernel: replace(kernel, run=lambda: signal.raise_signal(signal.SIGKILL)),
    "timeout": lambda kernel: replace(kernel, run=signal.pause),
    "error": lambda kernel: refuse(RuntimeError("planted")),
    "out_of_memory": lambda kernel: refuse(MemoryError("planted")),
    "waits_for_a_second_gpu": wait_for_a_second_gpu,
}


def plant(backend):
    prepare = backend.prepare

    def planted(self, request):
        note("begin", request)
        request.cleanup.callback(note, "end", request)
        fault = json.loads(Path("faults.json").read_text()).get(str(request.case.layer.c))
        return FAULTS[os.environ.get("PLANTED", fault)](prepare(self, request))

    backend.prepare = planted


def hurry(backend):
    """These tests need times, but not good ones."""
    from layermark.devices.base import Budget

    for device in backend.device_types().values():
        device.budget = Budget(warm_up=0, least_sampling=0.001, most_sampling=0.005)
        device.seconds_displaced = lambda _: 0  # or other tests would make rounds repeat


def show_only_the_given_card():
    from cupy import cuda

    del cuda._machine.cards[1:]
    cuda.runtime.deviceGetPCIBusId = lambda _: f"FFFF:{int(GIVEN_CARD):02X}:00.0"


if sys.orig_argv[-3:-2] == ["worker"]:
    if library := os.environ.get("LAYERMARK_WORKER_PRELOAD"):
        with suppress(OSError):
            ctypes.CDLL(library)  # before NumPy, as the launcher does
    from layermark.backends import backend_type

    if os.environ.get("PLANTED_LOGIN_NODE") and not JOB:
        Path("probed on the login node").touch()
    if GIVEN_CARD:
        show_only_the_given_card()
    plant(backend_type(sys.orig_argv[-2]))
    hurry(backend_type(sys.orig_argv[-2]))
    note_turns()
