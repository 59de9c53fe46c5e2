"""Loaded into every process of a test's workflow. Workers keep a log, hurry, and fail to order.

`faults.json`, in the study's folder, maps a layer's `c` to what goes wrong with it.
"""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

EVENTS = Path("events.jsonl")
JOB = os.environ.get("SLURM_JOB_ID")
GIVEN_CARD = JOB and os.environ.get("CUDA_VISIBLE_DEVICES")


def note(event, request):
    entry = {"event": event, "case": request.case.id, "job": JOB}
    entry["worker"] = int(GIVEN_CARD or 0) + int(sys.orig_argv[-1].partition(":")[2] or 0)
    with EVENTS.open("a") as log:
        print(json.dumps(entry | {"pid": os.getpid()}), file=log)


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


FAULTS = {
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
        return FAULTS[fault](prepare(self, request))

    backend.prepare = planted


def hurry(backend):
    """These tests need times, but not good ones."""
    from layermark.devices.base import Budget

    for device in backend.device_types().values():
        device.budget = Budget(warm_up=0, least_sampling=0.001, most_sampling=0.005)


def show_only_the_given_card():
    from cupy import cuda

    del cuda._machine.cards[1:]
    cuda.runtime.deviceGetPCIBusId = lambda _: f"FFFF:{int(GIVEN_CARD):02X}:00.0"


if sys.orig_argv[-3:-2] == ["worker"]:
    from layermark.backends import backend_type

    if os.environ.get("PLANTED_LOGIN_NODE") and not JOB:
        Path("probed on the login node").touch()
    if GIVEN_CARD:
        show_only_the_given_card()
    plant(backend_type(sys.orig_argv[-2]))
    hurry(backend_type(sys.orig_argv[-2]))
