"""One round of a network: its kernels on shared buffers, verified one by one and timed together.

What flows through a network cannot be held against float64: it has ties, zeros and variances near
zero, where correct kernels disagree. So each kernel is verified in its place on a layer's usual
inputs, and the timed sequence must then have written what those kernels write one at a time.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from layermark.backends.base import Backend
from layermark.backends.kernel import Kernel, Request, Tensor
from layermark.core.axes import float_limits
from layermark.core.case import Case, Run
from layermark.core.errors import Unsupported
from layermark.core.result import STEP_SEPARATOR, Result, Status
from layermark.core.tensors import Array, Arrays
from layermark.devices.base import Launch, in_turn
from layermark.layers._network import Network
from layermark.measure.timer import Timer, time_once
from layermark.measure.trial import check_memory, first_correct
from layermark.verify.inputs import make_inputs
from layermark.verify.tolerance import relative_limit

_MOST_GAIN = 2**10  # f16 has room for this much, up and down


@dataclass(frozen=True)
class _Stage:
    case: Case
    kernel: Kernel
    result: Result

    @property
    def rewritten(self) -> dict[str, Tensor]:
        return {name: t for name, t in self.kernel.outputs.items() if name not in self.case.inputs}


def measure_network(
    backend: Backend,
    run: Run,
    earlier: Result | None,
    timer: Timer,
    cleanup: ExitStack,
    if_correct: Callable[[Launch], None],
) -> Result:
    assert isinstance(run.case.layer, Network)
    run.case.check_defined()
    steps = run.case.layer.steps(run.case.mode)
    pins = earlier.implementation.split(STEP_SEPARATOR) if earlier else [None] * len(steps)
    verified = [digest.partition("/") for digest in earlier.verified] if earlier else []
    reads, writes = ("dy", "dx") if run.case.mode.is_backward else ("x", "y")
    stages: list[_Stage] = []
    for number, (step, part, pin) in enumerate(zip(steps, run.parts, pins, strict=True)):
        feed = {} if step.source is None else {reads: stages[step.source].kernel.outputs[writes]}
        known = {digest for at, _, digest in verified if at == str(number)}
        try:
            check_memory(backend, part.case)
            request = Request(part.case, part.options, make_inputs(part.case), cleanup, pin)
            result, kernel = _prepare(backend, replace(request, shared=feed), known)
        except Unsupported as refusal:
            raise Unsupported(f"{_named(number, part.case)}: {refusal}") from None
        if not kernel:
            return replace(result, reason=f"{_named(number, part.case)}: {result.reason}")
        stages.append(_Stage(part.case, kernel, result))
    result = _time(backend, stages, run.options.cache == "cold", timer)
    if result.status is Status.OK:
        if_correct(in_turn(*(stage.kernel.run for stage in stages)))
    return result


def _named(number: int, case: Case) -> str:
    return f"step {number + 1}, {case.layer.kind} {case.mode}"


def _prepare(
    backend: Backend, request: Request, verified: set[str]
) -> tuple[Result, Kernel | None]:
    """Its inputs go in through the earlier step's output, which verifies the link as well."""
    flowing = {name: tensor.read() for name, tensor in request.shared.items()}
    for name, tensor in request.shared.items():
        _make_up_for_fading(request.inputs, name, flowing[name])
        tensor.write(request.inputs[name])
    result, kernel = first_correct(backend, request, time_once, verified)
    for name, tensor in request.shared.items():
        tensor.write(flowing[name])
    if kernel:
        kernel.run()
    return result, kernel


def _make_up_for_fading(inputs: Arrays, name: str, flowing: Array) -> None:
    """Raise the weights, as training would: zeros and denormals have speeds of their own."""
    size = _rms(flowing)
    if size < float(float_limits(flowing.dtype).smallest_normal):
        raise Unsupported(f"its input has faded out of the range of {flowing.dtype}")
    if "w" in inputs and "w_scale" not in inputs:
        gain = 2 ** int(math.log2(min(max(1 / size, 1), _MOST_GAIN)))
        inputs["w"] *= gain
        inputs[name] /= gain  # so that the verified outputs stay as they are


def _time(backend: Backend, stages: list[_Stage], cold: bool, timer: Timer) -> Result:
    kernels, results = [s.kernel for s in stages], [s.result for s in stages]
    run = in_turn(*(kernel.run for kernel in kernels))
    capturable = all(kernel.capturable for kernel in kernels)
    sampler = backend.device.sampler(run, cold=cold, capturable=capturable)
    for stage in stages:
        for tensor in stage.rewritten.values():
            tensor.poison()
    timing = timer(backend.device, sampler)
    # From the last, so that each step's input is still what the timed sequence left.
    for number, stage in reversed(list(enumerate(stages))):
        if name := _differs_alone(stage):
            reason = f"{_named(number, stage.case)}: {name} in the sequence is not what it is alone"
            return Result(Status.WRONG, reason, error_ratio=math.inf)
    return Result(
        Status.OK,
        "; ".join(filter(None, (result.reason for result in results))),
        rounds=(timing.samples_us,),
        flags=tuple(sorted({*timing.flags, *(flag for each in results for flag in each.flags)})),
        implementation=STEP_SEPARATOR.join(kernel.implementation for kernel in kernels),
        workspace_bytes=sum(kernel.workspace_bytes for kernel in kernels),
        error_ratio=max(result.error_ratio or 0.0 for result in results),
        relative_error=max(result.relative_error or 0.0 for result in results),
        verified=tuple(f"{at}/{d}" for at, each in enumerate(results) for d in each.verified),
        conditions=(timing.conditions,),
        deterministic=all(result.deterministic for result in results),
    )


def _differs_alone(stage: _Stage) -> str | None:
    """The name of an output that the kernel does not write again."""
    in_sequence = {name: tensor.read() for name, tensor in stage.rewritten.items()}
    if not stage.kernel.drawn_masks:  # which would differ, so its outputs need only be numbers
        stage.kernel.run()
    for name, tensor in stage.rewritten.items():
        alone = tensor.read().astype(np.float32, copy=False)
        limit = relative_limit(stage.case, stage.case.outputs[name], stage.kernel.allowance)
        if not _rms(alone - in_sequence[name].astype(np.float32, copy=False)) <= 2 * limit * _rms(
            alone
        ):
            return name
    return None


def _rms(values: Array) -> float:
    return math.sqrt(np.square(values.astype(np.float32, copy=False), dtype=np.float64).mean())
