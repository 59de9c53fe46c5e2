"""Comparing every element of a kernel's outputs with the float64 reference."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from layermark.core.axes import float_limits
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, Arrays, Output, Role
from layermark.measure.tolerance import ELEMENT_FACTOR, relative_limit

_PIECE = 1 << 18  # elements; the reference then works in cache, and in little memory


@dataclass(frozen=True, order=True)
class Verdict:
    error_ratio: float  # the worst error over its limit
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.error_ratio <= 1


def verify(case: Case, inputs: Arrays, outputs: Arrays, implementation: str = "") -> Verdict:
    specs = case.outputs
    for name, array in outputs.items():
        expected = (specs[name].shape, specs[name].dtype(case.precision))
        if (array.shape, array.dtype) != expected:
            return Verdict(math.inf, f"{name} is {array.shape} of {array.dtype}, not {expected}")
    worst = Verdict(0.0)
    with np.errstate(all="ignore"):
        for name, piece, reference in _references(case, inputs):
            if name in outputs:
                limit = relative_limit(case, specs[name], implementation)
                worst = max(worst, _compare(name, specs[name], outputs, piece, reference, limit))
            if not worst.passed:
                break
    return worst


def audit_mask(mask: Array, keep_rate: float) -> Verdict:
    """A mask that a library drew must keep its share, within six standard deviations."""
    kept, expected = int(np.count_nonzero(mask)), mask.size * keep_rate
    # The three elements are for small masks, whose counts have a longer tail than the normal.
    limit = 6 * math.sqrt(expected * (1 - keep_rate)) + 3 * (keep_rate < 1)
    if abs(kept - expected) <= limit:
        return Verdict(0.0)
    return Verdict(math.inf, f"the mask keeps {kept} of {mask.size}, not about {expected:.0f}")


def _references(case: Case, inputs: Arrays) -> Iterator[tuple[str, tuple[slice, ...], Array]]:
    """Each output's reference, piece by piece. The weights' gradients are summed over pieces."""
    layer, specs = case.layer, case.inputs | case.outputs
    is_shared = {name: spec.role is Role.WEIGHTS for name, spec in specs.items()}
    shared = {name: array.astype(np.float64) for name, array in inputs.items() if is_shared[name]}
    largest = max(spec.size for name, spec in specs.items() if not is_shared[name])
    target = max([_PIECE, *(spec.size for name, spec in specs.items() if is_shared[name])])
    length = layer.input_shape[layer.independent_axis]
    count = min(length, max(1, largest // target))
    totals: Arrays = {}
    for index in range(count):
        cut = slice(length * index // count, length * (index + 1) // count)
        piece = (*[slice(0, None)] * layer.independent_axis, cut)
        given = {n: a[piece].astype(np.float64) for n, a in inputs.items() if not is_shared[n]}
        for name, reference in layer.reference(np, case.mode, given | shared).items():
            if is_shared[name]:
                totals[name] = totals[name] + reference if name in totals else reference
            else:
                yield name, piece, reference
    for name, total in totals.items():
        rows = max(1, _PIECE * len(total) // total.size)
        for start in range(0, len(total), rows):
            yield name, (slice(start, start + rows),), total[start : start + rows]


def _compare(
    name: str,
    spec: Output,
    outputs: Arrays,
    piece: tuple[slice, ...],
    reference: Array,
    limit: float,
) -> Verdict:
    actual = outputs[name][piece]
    error = np.abs(actual.astype(np.float64) - reference)
    if limit:
        storage = float_limits(actual.dtype)
        size = max(_rms(reference), spec.typical)
        if 0 < size < float(storage.smallest_normal) or abs(reference).max() > float(storage.max):
            raise Unsupported(f"{name} leaves the range of {actual.dtype}, and cannot be verified")
        floor = limit * size + float(storage.smallest_subnormal)
        ratios = error / (ELEMENT_FACTOR * (limit * np.abs(reference) + floor))
        overall = _rms(error) / floor
    else:
        ratios, overall = np.where(error == 0, 0.0, math.inf), 0.0
    where = np.unravel_index(np.argmax(ratios), ratios.shape)  # the first NaN, if there is one
    ratio = math.inf if np.isnan(ratios[where]) else float(ratios[where])
    if overall > ratio:
        return Verdict(overall, f"{name} has a relative error of {overall * limit:.2g} in L2")
    offsets = [cut.start for cut in piece] + [0] * (len(where) - len(piece))
    index = ", ".join(str(at + offset) for at, offset in zip(where, offsets, strict=True))
    return Verdict(
        ratio, f"{name}[{index}] is {float(actual[where]):.8g}, not {reference[where]:.8g}"
    )


def _rms(values: Array) -> float:
    return math.sqrt(np.square(values).mean())
