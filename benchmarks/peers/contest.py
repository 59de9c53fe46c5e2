"""One case: choose our best verified kernel, and only then time it beside the peers."""

import math
import traceback
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.peers.inputs import Inputs
from benchmarks.peers.outcome import Outcome
from benchmarks.peers.pytorch import PyTorch
from benchmarks.peers.timers import PeerTimer, Sampled, Watch, in_turns
from layermark.backends.base import Backend
from layermark.backends.kernel import Kernel, Request
from layermark.core.case import Case, Options
from layermark.core.errors import Unsupported
from layermark.core.result import Result, Status
from layermark.core.tensors import Array, Arrays
from layermark.devices.base import Device
from layermark.devices.host import usable_cores
from layermark.measure.timer import time_once
from layermark.measure.trial import first_correct
from layermark.verify.checks import Check, verify

_CHOOSING_TURNS, _TURNS = 2, 6


@dataclass
class Contest:
    backends: Mapping[str, Backend]
    pytorch: PyTorch
    peer_timer: PeerTimer | None
    _inputs: Inputs = field(default_factory=Inputs)

    def measure(self, case: Case) -> Outcome:
        inputs = self._inputs.of(case)
        with ExitStack() as cleanup:
            results, kernels = {}, {}
            for name, backend in self.backends.items():
                results[name], kernel = _verified(backend, case, inputs, cleanup)
                if kernel:
                    kernels[name] = kernel
            reasons = [f"{name}: {each.reason}" for name, each in results.items() if each.reason]
            failures = [each.status for each in results.values() if each.status.is_failure]
            if not kernels:
                status = [*failures, *(each.status for each in results.values())][0]
                return Outcome(case, status, "; ".join(reasons))
            best = self._fastest(kernels)
            outcome = self._compare(case, inputs, self.backends[best].device, kernels[best])
        flags = {*outcome.flags, *results[best].flags, *(["backend_failed"] if failures else [])}
        return replace(
            outcome,
            reason="; ".join(filter(None, [*reasons, outcome.reason])),
            backend=best,
            error_ratio=results[best].error_ratio,
            flags=tuple(sorted(flags)),
        )

    def _fastest(self, kernels: Mapping[str, Kernel]) -> str:
        if len(kernels) == 1:
            return next(iter(kernels))
        watches = {name: Sampled(self.backends[name].device, k.run) for name, k in kernels.items()}
        times = in_turns(watches, _CHOOSING_TURNS)
        return min(times, key=times.__getitem__)

    def _compare(self, case: Case, inputs: Arrays, device: Device, kernel: Kernel) -> Outcome:
        outcome = Outcome(case, Status.OK, implementation=kernel.implementation)
        self.pytorch.follow(device)  # each backend has a stream of its own
        copied = next(iter(inputs.values()))
        if outcome.is_convolution:
            calls = {"convolution": self.pytorch.convolution(case, inputs)}
        else:
            calls = self.pytorch.copies(case, copied)
        sampled = {
            name: Sampled(device, run) for name, run in (calls | {"ours": kernel.run}).items()
        }
        watches: dict[str, Watch] = {**sampled}
        if self.peer_timer:
            watches["peer_timer"] = self.peer_timer(kernel.run)
        times = in_turns(watches, _TURNS)

        peer = min(calls, key=times.__getitem__)
        calls[peer]().fill_(math.nan)  # the next call gets the same memory
        written = calls[peer]().cpu().numpy()
        if outcome.is_convolution:
            verdict = verify(device, case, inputs, dict.fromkeys(case.outputs, written))
        else:
            verdict = _check_copy(written, copied)
        flags = {"peer_wrong": not verdict.passed, "contended": device.other_processes()}
        return replace(
            outcome,
            reason="" if verdict.passed else f"PyTorch: {verdict.detail}",
            ours_us=times["ours"],
            peer_timer_us=times.get("peer_timer"),
            peer=peer,
            peer_us=times[peer],
            peer_error_ratio=verdict.error_ratio,
            flags=(
                *sampled["ours"].flags,
                *(f"peer_{flag}" for flag in sampled[peer].flags),
                *(flag for flag, holds in flags.items() if holds),
            ),
        )


def _verified(
    backend: Backend, case: Case, inputs: Arrays, cleanup: ExitStack
) -> tuple[Result, Kernel | None]:
    """By the search that `layermark bench` makes. A fault leaves the other backend its turn."""
    device = backend.device
    threads = usable_cores() if device.kind == "cpu" else None
    request = Request(case, Options(device.kind, device.default_cache, threads), inputs, cleanup)
    try:
        return first_correct(backend, request, time_once, set())
    except Unsupported as refusal:
        return Result(Status.UNSUPPORTED, str(refusal)), None
    except MemoryError as error:
        return Result(Status.OUT_OF_MEMORY, str(error)), None
    except Exception as error:
        traceback.print_exc()
        return Result(Status.ERROR, f"{type(error).__name__}: {error}"), None


def _check_copy(written: Array, source: Array) -> Check:
    bits = f"u{source.itemsize}"  # NumPy is slow to compare halves
    same = np.array_equal(written.view(bits), source.view(bits))
    return Check(0.0) if same else Check(math.inf, "the copy differs from its source")
