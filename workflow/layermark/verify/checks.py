"""Comparing every element of a kernel's outputs with the float64 reference."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from layermark.backends.kernel import Allowance
from layermark.core.axes import float_limits
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.tensors import Arithmetic, Array, Arrays, Output, Role, Table
from layermark.devices.base import ON_HOST, Calculator, Device
from layermark.verify.tolerance import ELEMENT_FACTOR, ROUNDING_STEPS, relative_limit

# From here on a device's own calculator pays, although CuPy compiles its kernels on first use.
_LARGE_FLOPS, _LARGE_BYTES = 10**8, 1 << 23


@dataclass(frozen=True, order=True)
class Check:
    error_ratio: float  # the worst error over its limit
    detail: str = ""
    relative_error: float = field(default=0.0, compare=False)  # in L2

    @property
    def passed(self) -> bool:
        return self.error_ratio <= 1


def worst_of(*verdicts: Check) -> Check:
    return replace(max(verdicts), relative_error=max(each.relative_error for each in verdicts))


class _Part(NamedTuple):
    """Of an output."""

    name: str
    piece: tuple[slice, ...]
    values: Array


def verify(
    device: Device, case: Case, inputs: Arrays, outputs: Arrays, allowance: Allowance | None = None
) -> Check:
    specs = case.outputs
    for name, array in outputs.items():
        expected = (specs[name].shape, specs[name].dtype(case.precision))
        if (array.shape, array.dtype) != expected:
            return Check(math.inf, f"{name} is {array.shape} of {array.dtype}, not {expected}")
    is_large = case.flops >= _LARGE_FLOPS or case.least_bytes >= _LARGE_BYTES
    if is_large and not case.tables:  # a table stays on the host, and so must its indices
        # The kernel's own tensors may leave the device no room.
        with device.calculator() as calculator, suppress(MemoryError):
            return _verify_on(calculator, case, inputs, outputs, allowance)
    return _verify_on(ON_HOST, case, inputs, outputs, allowance)


def _verify_on(
    calculator: Calculator, case: Case, inputs: Arrays, outputs: Arrays, allowance: Allowance | None
) -> Check:
    specs, worst = case.outputs, Check(0.0)
    with np.errstate(all="ignore"):
        for name, piece, reference in _references(calculator, case, inputs):
            if name in outputs:
                limit = relative_limit(case, specs[name], allowance)
                part = _Part(name, piece, outputs[name][piece])
                worst = worst_of(worst, _compare(calculator, part, reference, limit, specs[name]))
            if not worst.passed:
                break
    return worst


def reference_outputs(case: Case, inputs: Arrays) -> Arrays:
    """Whole, in float64."""
    outputs = {name: np.empty(spec.shape) for name, spec in case.outputs.items()}
    for name, piece, reference in _references(ON_HOST, case, inputs):
        outputs[name][piece] = reference
    return outputs


def bits(array: Array) -> Array:
    """For an exact comparison, in which NaN equals NaN."""
    return array.view(f"u{array.itemsize}")


def audit_mask(mask: Array, keep_rate: float) -> Check:
    """A mask that a library drew must keep its share, within six standard deviations."""
    kept, expected = int(np.count_nonzero(mask)), mask.size * keep_rate
    # The three elements are for small masks, whose counts have a longer tail than the normal.
    limit = 6 * math.sqrt(expected * (1 - keep_rate)) + 3 * (keep_rate < 1)
    if abs(kept - expected) <= limit:
        return Check(0.0)
    return Check(math.inf, f"the mask keeps {kept} of {mask.size}, not about {expected:.0f}")


def _references(
    calculator: Calculator, case: Case, inputs: Arrays
) -> Iterator[tuple[str, tuple[slice, ...], Array]]:
    """Each output's reference, piece by piece. An output that is not cut is summed over pieces."""
    specs = case.inputs | case.outputs
    axes = case.layer.cut_axes(specs)

    def widened(name: str, array: Array) -> Array:
        if name in case.tables:
            return Table(array, calculator.widen)
        is_index = specs[name].role is Role.INDEX
        return calculator.xp.asarray(array) if is_index else calculator.widen(array)

    shared = {name: widened(name, array) for name, array in inputs.items() if name not in axes}
    largest = max((specs[name].size for name in axes), default=0)
    target = max([calculator.piece, *(s.size for name, s in specs.items() if name not in axes)])
    length = min((specs[name].shape[axis] for name, axis in axes.items()), default=1)
    count = min(length, max(1, largest // target))
    totals: Arrays = {}
    for index in range(count):
        cut = slice(length * index // count, length * (index + 1) // count)
        pieces = {name: (*[slice(0, None)] * axis, cut) for name, axis in axes.items()}
        given = {n: widened(n, array[pieces[n]]) for n, array in inputs.items() if n in axes}
        references = case.definition.reference(calculator.xp, case.mode, given | shared)
        for name, reference in references.items():
            if name in axes:
                yield name, pieces[name], reference
            else:
                totals[name] = totals[name] + reference if name in totals else reference
    for name, total in totals.items():
        rows = max(1, calculator.piece * len(total) // total.size)
        for start in range(0, len(total), rows):
            yield name, (slice(start, start + rows),), total[start : start + rows]


def _compare(
    calculator: Calculator, part: _Part, reference: Array, limit: float, spec: Output
) -> Check:
    xp, (name, piece, actual) = calculator.xp, part
    error = abs(calculator.widen(actual) - reference)
    if limit:
        storage, magnitude = float_limits(actual.dtype), abs(reference)
        size = max(_rms(reference), spec.typical)
        if 0 < size < float(storage.smallest_normal) or float(magnitude.max()) > float(storage.max):
            raise Unsupported(f"{name} leaves the range of {actual.dtype}, and cannot be verified")
        floor = limit * size + float(storage.smallest_subnormal)
        overall, ratios = _rms(error) / floor, error
        magnitude *= ELEMENT_FACTOR * limit  # in place, which halves the time
        magnitude += ELEMENT_FACTOR * floor
        ratios /= magnitude
        if math.isnan(overall):
            ratios = xp.where(xp.isnan(ratios), math.inf, ratios)
    elif spec.arithmetic is Arithmetic.ROUNDED:
        ratios, overall = error / ROUNDING_STEPS, 0.0
    else:
        ratios, overall = xp.where(error == 0, 0.0, math.inf), 0.0
    where = tuple(map(int, np.unravel_index(int(ratios.argmax()), ratios.shape)))
    relative = overall * limit
    if overall > (ratio := float(ratios[where])):
        return Check(overall, f"{name} has a relative error of {relative:.2g} in L2", relative)
    offsets = [cut.start for cut in piece] + [0] * (len(where) - len(piece))
    index = ", ".join(str(at + offset) for at, offset in zip(where, offsets, strict=True))
    values = f"{float(actual[where]):.8g}, not {float(reference[where]):.8g}"
    return Check(ratio, f"{name}[{index}] is {values}", relative)


def _rms(values: Array) -> float:
    return math.sqrt(float((values * values).mean()))
