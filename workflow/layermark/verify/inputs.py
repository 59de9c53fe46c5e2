"""Inputs: seeded, signed, never zero, and already rounded to the case's precision."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from layermark.core.axes import Precision
from layermark.core.case import Case
from layermark.core.tensors import Array, Arrays, Input, Role

_SMALLEST = 1 / 16  # of the scale. Every element then counts, and none sits on a kink at zero.
_BLOCK = 1 << 16  # elements made at a time, to stay in cache
_KEPT_BLOCKS = 256  # 64 MiB


def make_inputs(case: Case, draw: int = 0, gains: Mapping[str, float] | None = None) -> Arrays:
    """The same values in every round and on every machine. Another `draw` has other values.

    `gains` multiplies the scales of the inputs that it names.
    """
    specs = dict(case.inputs)
    specs |= {
        n: replace(specs[n], scale=gain * specs[n].scale) for n, gain in (gains or {}).items()
    }
    inputs = {name: _random(name, spec, case.precision, draw) for name, spec in specs.items()}
    case.layer.condition(case.mode, inputs)
    return inputs


def _random(name: str, spec: Input, precision: Precision, draw: int) -> Array:
    seeds = (zlib.crc32(name.encode()), spec.seed + draw)
    stored = spec.format_in(precision)
    values = np.empty(spec.size, stored.dtype)
    if spec.role is Role.INDEX:
        values[:] = np.random.default_rng(seeds).integers(int(spec.scale), size=spec.size)
        return values.reshape(spec.shape)
    is_kept = spec.size <= _KEPT_BLOCKS * _BLOCK and not draw
    for start in range(0, spec.size, _BLOCK):
        block = values[start : start + _BLOCK]
        if spec.role is Role.MASK:
            block[:] = _uniform(seeds, start, len(block)) < spec.scale
            continue
        unscaled_of, count = (_kept, _BLOCK) if is_kept else (_unscaled, len(block))
        unscaled = unscaled_of(seeds, start, count, spec.positive)[: len(block)]
        if stored.is_integer:  # whose range has one value fewer above zero than below
            block[:] = np.minimum(np.rint(spec.scale * unscaled), 2 ** (stored.bits - 1) - 1)
        else:
            np.multiply(spec.scale, unscaled, out=block, casting="unsafe")
    return values.reshape(spec.shape)


def _unscaled(seeds: tuple[int, int], start: int, count: int, positive: bool) -> Array:
    uniform = _uniform(seeds, start, count) if positive else 2 * _uniform(seeds, start, count) - 1
    return (1 - _SMALLEST) * uniform + np.copysign(_SMALLEST, uniform)


_kept = lru_cache(_KEPT_BLOCKS)(_unscaled)  # inputs of one name begin alike in every case


def _uniform(seeds: tuple[int, int], start: int, count: int) -> Array:
    """A block of the one stream that these seeds have. Each of its steps gives two values."""
    return np.random.Generator(np.random.PCG64(seeds).advance(start // 2)).random(count, np.float32)
