"""Every backward reference against finite differences of the forward one."""

import numpy as np
import pytest

from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.layers import examples
from layermark.verify.inputs import make_inputs
from tests.layers.widening import widened

STEP = 1e-6
CASES = [Case(layer, mode) for layer in examples() for mode in layer.modes if mode.is_backward]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_each_gradient_predicts_a_small_step(case):
    layer, generator = case.layer, np.random.default_rng(0)
    inputs = make_inputs(Case(layer, Mode.FORWARD)) | make_inputs(case)
    inputs = widened(layer, inputs)

    def loss(name, offset):
        outputs = layer.reference(np, Mode.FORWARD, inputs | {name: inputs[name] + offset})
        return sum((y * inputs[f"d{n}"]).sum() for n, y in outputs.items() if f"d{n}" in inputs)

    gradients = layer.reference(np, case.mode, inputs)
    assert gradients.keys() == case.outputs.keys()
    for name, gradient in gradients.items():
        step = STEP * generator.uniform(-1, 1, gradient.shape)
        change = (loss(name[1:], step) - loss(name[1:], -step)) / 2
        assert change == pytest.approx((gradient * step).sum(), rel=1e-5), name
