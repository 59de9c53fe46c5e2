"""Saying where a wrong output is wrong, by how much, and what the likely cause is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from layermark.core.case import Case
from layermark.core.tensors import Arithmetic, Array, Arrays
from layermark.verify.checks import reference_outputs
from layermark.verify.tolerance import ELEMENT_FACTOR, ROUNDING_STEPS, relative_limit

_MOST_FLOPS = 10**8  # of a case whose reference is computed again for each guess
# The largest relative error that each lower precision explains.
_ROUNDINGS = {"f16 or tf32": 1.2e-3, "bf16": 1e-2, "fp8": 8e-2}


def diagnose(case: Case, inputs: Arrays, outputs: Arrays, ignored: Sequence[str] = ()) -> str:
    """Of the first output that is wrong; empty if none is. Unwritten elements should hold poison.

    `ignored` lists what the case sets and the kernel does not take, such as `stride=2`.
    """
    with np.errstate(all="ignore"):
        references = reference_outputs(case, inputs)
        for name, array in outputs.items():
            output = _Output(case, name, array.astype(np.float64), references[name])
            if not output.is_near(output.reference):
                cause = output.cause(inputs, ignored)
                return output.summary() + (f". Likely cause: {cause}" if cause else "")
    return ""


@dataclass(frozen=True)
class _Output:
    case: Case
    name: str
    values: Array
    reference: Array

    @property
    def limit(self) -> float:
        return relative_limit(self.case, self.case.outputs[self.name])

    @property
    def size(self) -> float:
        return max(_rms(self.reference), self.case.outputs[self.name].typical)

    def _is_off(self, values: Array, expected: Array) -> Array:
        steps = ROUNDING_STEPS * (self.case.outputs[self.name].arithmetic is Arithmetic.ROUNDED)
        allowed = ELEMENT_FACTOR * self.limit * (np.abs(expected) + self.size) + steps
        return ~(np.abs(values - expected) <= allowed)

    def is_near(self, expected: Array, values: Array | None = None) -> bool:
        values = self.values if values is None else values
        is_close = not self.limit or _rms(values - expected) <= self.limit * self.size
        return is_close and not self._is_off(values, expected).any()

    def summary(self) -> str:
        error = np.nan_to_num(np.abs(self.values - self.reference), nan=math.inf)
        where = np.unravel_index(error.argmax(), error.shape)
        worst = f"{self.name}[{', '.join(map(str, where))}]"
        words = [f"{worst} is {self.values[where]:.8g}, not {self.reference[where]:.8g}"]
        if count := int(self._is_off(self.values, self.reference).sum()):
            words.append(f"wrong elements: {count:,} of {error.size:,}")
        if self.limit and math.isfinite(relative := _rms(error) / self.size):
            words.append(f"the relative error is {relative:.2g}, and {self.limit:.2g} is allowed")
        return "; ".join(words)

    def cause(self, inputs: Arrays, ignored: Sequence[str]) -> str:
        off = self._is_off(self.values, self.reference)
        blank = np.isnan(self.values) | (self.values == 0)
        if (dtype := self.case.outputs[self.name].dtype(self.case.precision)).kind in "iu":
            blank |= self.values == np.iinfo(dtype).min
        is_blank = bool(off.any() and blank[off].all())
        if tail := self._tail(off):
            return (
                f"a tail is {'not written' if is_blank else 'not written or miscomputed'}: {tail}"
            )
        if ignored:
            return f"the function does not take {', '.join(ignored)}"
        if is_blank:
            return "those elements are not written (stale memory), or the arithmetic gives NaN or 0"
        if self.is_near(np.sort(self.reference, axis=None), np.sort(self.values, axis=None)):
            if not (precision := self._precision()):
                return "the values are right but misplaced: transposed, or in another layout"
            return precision
        factor = float((self.values * self.reference).sum() / np.square(self.reference).sum())
        if abs(factor - 1) > 1e-4 and self.is_near(self.reference, self.values / factor):
            return f"every value is {factor:.4g} times the right one"
        is_unrelated = not _rms(self.values - self.reference) < self.size / 2
        unrelated = "the output is stale memory, or comes from another formula" * is_unrelated
        return self._precision() or self._transposed_input(inputs) or unrelated

    def _tail(self, off: Array) -> str:
        """Where all the wrong elements are, if they fill the end of one axis, or of the memory."""
        if not off.any():
            return ""
        for axis, length in enumerate(off.shape):
            shares = off.mean(axis=tuple(other for other in range(off.ndim) if other != axis))
            start = int(np.flatnonzero(shares)[0])
            if start and shares[start:].mean() > 0.4:
                index = ", ".join([*":" * axis, f"{start}:"])
                return f"only {self.name}[{index}] is wrong, the last {length - start} of {length}"
        order = self.case.layout_of(self.case.outputs[self.name]).order(off.ndim)
        flat = off.transpose(order).reshape(-1)
        if (start := int(flat.argmax())) >= flat.size / 2 and flat[start:].mean() > 0.4:
            return f"only the last {flat.size - start} elements in memory are wrong"
        return ""

    def _precision(self) -> str:
        """Rounding leaves a small error nearly everywhere."""
        error = np.abs(self.values - self.reference)
        relative = _rms(error) / self.size
        is_spread = (error > 0.05 * relative * np.abs(self.reference)).mean() > 0.25
        for name, most in _ROUNDINGS.items() if is_spread else ():
            if relative <= most:
                return (
                    f"a lower precision than {self.case.precision}, such as {name}, or an "
                    "approximate function"
                )
        return ""

    def _transposed_input(self, inputs: Arrays) -> str:
        for name, array in inputs.items() if self.case.flops <= _MOST_FLOPS else ():
            for one, other in combinations(range(array.ndim), 2):
                if array.shape[one] == array.shape[other] > 1:
                    swapped = inputs | {name: array.swapaxes(one, other)}
                    if self.is_near(reference_outputs(self.case, swapped)[self.name]):
                        return f"{name} is read transposed, with axes {one} and {other} swapped"
        return ""


def _rms(values: Array) -> float:
    return math.sqrt(float(np.square(values).mean()))
