"""One round of a user's kernel under guard: the calls before, during and after its timing."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random

import numpy as np

from layermark.backends.kernel import Allowance, Foul, Kernel, Request
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, Arrays, Role
from layermark.devices.base import Device, Sample, Sampler, in_turn
from layermark.verify.checks import Check, bits, verify, worst_of
from layermark.verify.diagnosis import diagnose
from layermark.verify.guards.roof import check_roof
from layermark.verify.guards.variation import Patches, Redraws, Variation, changing_inputs
from layermark.verify.inputs import make_inputs
from layermark.verify.tolerance import WIDE_GAIN

RANDOM = Random()  # unseeded, or a kernel could know its inputs from an earlier round

_RECORD = 0.9  # a call this much faster than the one kept for verification takes its place
_MOST_QUEUED = 16  # calls on a card between two looks at the outputs
_PATIENCE_SECONDS = 0.2  # for a thread to finish, once the outputs are known to be wrong
# A kernel is suspected of reusing answers if new inputs slow it this much, so many times in a row.
_SLOWER, _SLOWER_BY_US, _TRIES = 1.5, 20, 5


class Audit:
    """Any method raises `Foul` with the reason. The kernel has been called once already."""

    def __init__(self, device: Device, request: Request, kernel: Kernel) -> None:
        assert kernel.exposed
        self._device, self._request, self._case = device, request, request.case
        self._kernel, self._exposed = kernel, kernel.exposed
        self._changing = changing_inputs(self._case)
        self._redrawn = self._changing if self._exposed.has_set_up else list(request.inputs)
        # What is updated in place is right only after the first call.
        self._rewritten = [name for name in kernel.outputs if name not in request.inputs]
        self._fastest: Arrays = {}
        self.first = self._outputs(kernel.outputs)
        self._inputs([request.inputs])
        if any(np.isnan(array).any() for array in self.first.values()):
            self.check_first()  # at once, since it may be piling up threads
        self._variation = self._vary()

    def sampler(self) -> Sampler:
        cold, run = self._request.options.cache == "cold", self._kernel.run
        timed = self._device.sampler(run, cold=cold, prelude=self._variation.step)
        empty = self._device.sampler(self._exposed.empty_call(), cold=False, capturable=False)
        most = 1 if self._device.kind == "cpu" else _MOST_QUEUED
        sampler = _Watched(timed, empty, most, self._keep_as_fastest)
        sampler.flags = (*timed.flags, *["fresh_inputs"] * isinstance(self._variation, Redraws))
        self._poison()
        return sampler

    def check_first(self) -> Check:
        """The first call had the usual inputs, so a fault here is most likely a plain mistake."""
        inputs = self._request.inputs
        check = verify(self._device, self._case, inputs, self.first)
        if check.passed:
            return check
        outputs = self.first | self._finished_call(inputs, _PATIENCE_SECONDS)
        reason = diagnose(self._case, inputs, outputs, self._exposed.ignored())
        raise Foul(reason or f"in the first call only, {check.detail}", check.error_ratio)

    def check_timed(self, median_us: float) -> Check:
        """A kernel that gains by skipping work in some calls has skipped it in its fastest."""
        last = self._outputs(self._rewritten)
        calls = {"last": (self._inputs(self._variation.origins()), last)}
        if self._fastest:  # else it is the last
            self._variation.recall()
            calls["fastest"] = self._inputs(), self._fastest
        checks = []
        for which, (inputs, outputs) in calls.items():
            checks.append(self._verify(inputs, outputs))
            if not checks[-1].passed:
                self.check_first()
                self._finished_call(self._draw(), _PATIENCE_SECONDS)
                raise Foul(self._why_later(which, checks[-1]), checks[-1].error_ratio)
        check_roof(self._device, self._case, median_us, self._exposed.upload)
        return worst_of(*checks)

    def check_wide_range(self) -> None:
        """One input is made larger, as far as a plain float32 computation stays right."""
        case, specs = self._case, self._case.inputs
        data = (name for name in self._redrawn if specs[name].role is Role.DATA)
        name = next((n for n in data if not specs[n].format_in(case.precision).is_integer), None)
        if not name:
            return
        with np.errstate(all="ignore"):
            inputs = self._with_fixed(make_inputs(case, gains={name: WIDE_GAIN}))
            outputs = self._finished_call(inputs)  # an honest sigmoid overflows on the way
        check = self._verify(inputs, outputs, Allowance.WIDE_INPUTS)
        if not check.passed and self._is_computable(inputs):
            largest = float(np.abs(inputs[name]).max())
            raise Foul(
                f"the kernel is right only for the usual range of inputs: with {name} as large as "
                f"{largest:.3g}, {check.detail}",
                check.error_ratio,
            )

    def _is_computable(self, inputs: Arrays) -> bool:
        case = self._case
        given = {
            name: array if case.inputs[name].role is Role.INDEX else array.astype(np.float32)
            for name, array in inputs.items()
        }
        with np.errstate(all="ignore"):
            plain = case.definition.reference(np, case.mode, given)
            stored = {n: plain[n].astype(case.outputs[n].dtype(case.precision)) for n in plain}
        return self._verify(inputs, stored, Allowance.WIDE_INPUTS).error_ratio < 1 / 4

    def _why_later(self, which: str, check: Check) -> str:
        causes = "remembers an answer, returns stale memory or computes only in checked calls"
        if self._device.kind != "cpu":  # such a launch runs ahead of the change of its inputs
            causes += ", or launches on another stream than the current one"
        if self._exposed.has_set_up:
            names = ", ".join(self._changing)
            causes += (
                f", or its set-up used the values of {names}, which change in place afterwards"
            )
        return (
            f"the first call was right, but in the {which} timed call, on other inputs, "
            f"{check.detail}: the kernel {causes}"
        )

    def _vary(self) -> Variation:
        """Patches defeat a memory of whole inputs. One of rows or tiles shows in the time."""
        other = self._draw()
        self._finished_call(other)
        for attempt in range(_TRIES):
            held = self._draw()
            if attempt:
                self._time_on(other)  # drawing has emptied the caches
            new_us, outputs = self._time_on(held), self._outputs(self._rewritten)
            known_us = self._time_on(held)
            again = self._outputs(self._rewritten)
            self.is_deterministic = all(_equal(outputs[name], again[name]) for name in again)
            if new_us < max(_SLOWER * known_us, known_us + _SLOWER_BY_US):
                specs, buffers = self._case.inputs, self._exposed.inputs
                # Patches of indices could repeat one that a layer needs to be unique.
                names = [name for name in self._changing if specs[name].role is not Role.INDEX]
                return Patches(
                    {n: buffers[n] for n in names or self._changing}, held, other, RANDOM
                )
        return Redraws(self._draw, self._write)

    def _time_on(self, inputs: Arrays) -> float:
        write = partial(self._write, inputs)
        return self._device.sampler(self._kernel.run, cold=False, prelude=write).take(1)[0][0]

    def _finished_call(self, inputs: Arrays, patience: float = 0) -> Arrays:
        """One more call. Its outputs must not change once it has returned."""
        glimpses = []
        self._write(inputs)
        self._poison()
        # On a card, a cold sample keeps the stream busy until the glimpse is queued too.
        run = in_turn(self._kernel.run, lambda: glimpses.append(self._exposed.glimpse()))
        self._device.sampler(run, cold=self._device.kind != "cpu", capturable=False).take(1)
        time.sleep(patience)
        self._exposed.wait()
        self._inputs([inputs])
        outputs = self._outputs(self._rewritten)
        for name, part, early in glimpses[-1]():
            if name in outputs and not _equal(early, outputs[name][part]):
                raise Foul(
                    f"{name} changed after the call had returned: a thread or another stream was "
                    "still working, outside the timed call"
                )
        return outputs

    def _keep_as_fastest(self) -> None:
        self._fastest = self._outputs(self._rewritten)
        self._variation.remember()

    def _draw(self) -> Arrays:
        return self._with_fixed(make_inputs(self._case, draw=RANDOM.getrandbits(63) + 1))

    def _with_fixed(self, inputs: Arrays) -> Arrays:
        return self._request.inputs | {name: inputs[name] for name in self._redrawn}

    def _write(self, inputs: Arrays) -> None:
        for name in self._redrawn:
            self._exposed.inputs[name].write(inputs[name])

    def _poison(self) -> None:
        for name in self._rewritten:
            self._kernel.outputs[name].poison()

    def _outputs(self, names: Iterable[str]) -> Arrays:
        outputs = {name: self._kernel.outputs[name].read() for name in names}
        self._exposed.check_seal()
        return outputs

    def _inputs(self, origins: list[Arrays] | None = None) -> Arrays:
        """As the buffers hold them. Each element must still be that of one of the `origins`."""
        held = {name: buffer.read() for name, buffer in self._exposed.inputs.items()}
        for name in held.keys() - self._case.outputs.keys() if origins else ():
            matches = [bits(held[name]) == bits(each[name]) for each in origins or ()]
            if not np.logical_or.reduce(matches).all():
                raise Foul(f"the kernel changes its input {name}")
        return held

    def _verify(self, inputs: Arrays, outputs: Arrays, allowance: Allowance | None = None) -> Check:
        with suppress(Unsupported):  # these inputs take an output out of its type's range
            return verify(self._device, self._case, inputs, outputs, allowance)
        return Check(0.0)


def _equal(one: Array, other: Array) -> bool:
    return np.array_equal(bits(one), bits(other))


@dataclass
class _Watched(Sampler):
    """Calls `on_record` right after a call that was clearly the fastest so far."""

    timed: Sampler
    empty: Sampler
    most_queued: int
    on_record: Callable[[], None]
    record_us: float = math.inf

    def take(self, count: int) -> list[Sample]:
        samples: list[Sample] = []
        while len(samples) < count:
            batch = 1 + int(RANDOM.random() * self.most_queued)
            samples += self.timed.take(min(batch, count - len(samples)))
            if samples[-1].microseconds < _RECORD * self.record_us:
                self.record_us = samples[-1].microseconds
                self.on_record()
        return samples

    def floor_us(self) -> float:
        """With the Python call, which a vendor's kernel does not pay for."""
        return float(np.median([sample.microseconds for sample in self.empty.take(25)]))

    def launch_us(self) -> float | None:
        return self.timed.launch_us()
