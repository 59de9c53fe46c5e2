"""The process that holds the device, our libraries and PyTorch. It answers cases with outcomes."""

import faulthandler
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.peers.contest import Contest
from benchmarks.peers.one_cudnn import adopt_cudnn, check_one_cudnn
from benchmarks.peers.outcome import Outcome
from benchmarks.peers.pytorch import PyTorch
from benchmarks.peers.timers import by_do_bench, by_timeit
from layermark.backends import backend_type
from layermark.cli._terminal import tell
from layermark.core.case import Case, ordinal_of
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from layermark.devices.base import Device, do_nothing
from layermark.measure.supervisor import take_device
from layermark.measure.worker import describe
from layermark.store.records import Record

BACKENDS = {"gpu": ("cudnn", "cudnn_graph"), "cpu": ("onednn",)}


def serve(parent: "Connection[Any, Any]", device: str, names: Sequence[str]) -> None:
    """Its first message is the machine's description, or `Unavailable`."""
    faulthandler.enable()
    kind, ordinal = device.partition(":")[0], ordinal_of(device)
    try:
        contest, machine = load(kind, ordinal, names)
    except Unavailable as error:
        parent.send(error)
        return
    name, first = next(iter(contest.backends.items()))
    placement = (Contender(name), "cpu" if kind == "cpu" else f"gpu:{ordinal}")
    with take_device(placement, machine["stacks"][name], tell), suppress(EOFError):
        parent.send(machine | _add_peer_timer(contest, first.device))
        while True:
            parent.send(_answer(contest, parent.recv(), kind))


def load(kind: str, ordinal: int, names: Sequence[str]) -> tuple[Contest, Record]:
    """Without `names`, every backend that the host has. Does no work on the device."""
    pytorch = PyTorch(kind, ordinal)
    adopt_cudnn()
    backends, absent = {}, {}
    for name in names or BACKENDS[kind]:
        try:
            backends[name] = backend_type(name)(ordinal)
        except Unavailable as error:
            absent[name] = str(error)
    if not backends or (absent and names):
        raise Unavailable("; ".join(f"{name}: {why}" for name, why in absent.items()))
    if kind == "gpu":
        check_one_cudnn()
    stacks = {name: describe(backend) for name, backend in backends.items()}
    machine = {"stacks": stacks, "unavailable": absent, "pytorch": pytorch.describe()}
    return Contest(backends, pytorch, None), machine


def _add_peer_timer(contest: Contest, device: Device) -> Record:
    """If Triton does not work, the other two goals can still be measured."""
    if device.kind == "cpu":
        contest.peer_timer = by_timeit
        return {"peer_timer": "timeit"}
    try:
        contest.pytorch.follow(device)
        timer = by_do_bench()
        timer(do_nothing)()
    except Exception:
        traceback.print_exc()
        return {"peer_timer": None}
    contest.peer_timer = timer
    return {"peer_timer": f"do_bench of Triton {sys.modules['triton'].__version__}"}


def _answer(contest: Contest, case: Case, kind: str) -> Outcome:
    try:
        outcome = contest.measure(case)
        if kind == "gpu":
            check_one_cudnn()  # again, for its parts are loaded only as they are needed
        return outcome
    except Exception as error:
        traceback.print_exc()
        return Outcome(case, Status.ERROR, f"{type(error).__name__}: {error}")
