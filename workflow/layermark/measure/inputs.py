"""Inputs: seeded, signed, never zero, and already rounded to the case's precision."""

import zlib

import numpy as np

from layermark.core.axes import Precision
from layermark.core.case import Case
from layermark.core.tensors import Array, Arrays, Input, Role

_SMALLEST = 1 / 16  # of the scale. Every element then counts, and none sits on a kink at zero.
_BLOCK = 1 << 16  # elements made at a time, to stay in cache


def make_inputs(case: Case) -> Arrays:
    """The same values in every round and on every machine."""
    inputs = {name: _random(name, spec, case.precision) for name, spec in case.inputs.items()}
    case.layer.condition(case.mode, inputs)
    return inputs


def _random(name: str, spec: Input, precision: Precision) -> Array:
    generator = np.random.default_rng([zlib.crc32(name.encode()), spec.seed])
    values = np.empty(spec.size, spec.dtype(precision))
    for start in range(0, spec.size, _BLOCK):
        block = values[start : start + _BLOCK]
        uniform = generator.random(len(block), np.float32)
        if spec.role is Role.MASK:
            block[:] = uniform < spec.scale
            continue
        if spec.role is Role.LABEL:
            block[:] = generator.integers(int(spec.scale), size=len(block))
            continue
        if not spec.positive:
            uniform = 2 * uniform - 1
        scaled = spec.scale * ((1 - _SMALLEST) * uniform + np.copysign(_SMALLEST, uniform))
        block[:] = np.rint(scaled) if values.dtype.kind == "i" else scaled
    return values.reshape(spec.shape)
