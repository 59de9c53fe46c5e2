"""Dropout. The generator's state is the caller's, and never advances. The mask is a byte each."""

# ruff: noqa: N802 - MIOpen's names

import math

import numpy as np

from tests.miopen.double.state import get, launch, query, require, scratch, support, update
from tests.miopen.double.tensors import BF16, packed, require_alike, tensor

_STATE_BYTES = 8


@query
def miopenDropoutGetStatesSize(size):
    size[0] = _STATE_BYTES


def miopenDropoutGetReserveSpaceSize(xd, size):
    size[0] = math.prod(tensor(xd).shape)


def miopenSetDropoutDescriptor(number, handle, rate, states, size, seed, given, evolves, generator):
    def seed_states():
        scratch(states, size, _STATE_BYTES, np.uint64)[0] = seed

    require(0 <= rate <= 1, "not a probability")
    support(not evolves and generator == 0, "the generator")
    launch(seed_states)(handle)
    update(number, "Dropout", rate=rate, states=states, mask_is_given=given)


def _apply(draws, number, noise, xd, x, yd, y, reserve, size):
    require_alike(xd, yd, noise)
    assert tensor(xd).type != BF16, "the kernel takes bf16 for f32"
    dropout, x = get(number, "Dropout"), packed(xd, x)
    mask = scratch(reserve, size, x.size).reshape(x.shape)
    if draws and not dropout.mask_is_given:
        state = scratch(dropout.states, _STATE_BYTES, _STATE_BYTES, np.uint64)
        mask[...] = np.random.default_rng(state).random(x.shape) >= dropout.rate
    packed(yd, y)[...] = np.where(mask, np.float64(x) / (1 - dropout.rate), 0)


@launch
def miopenDropoutForward(*arguments):
    _apply(True, *arguments)


@launch
def miopenDropoutBackward(*arguments):
    _apply(False, *arguments)
