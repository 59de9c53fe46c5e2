"""A reference that is computed in pieces is the one that is computed whole."""

import numpy as np
import pytest

from layermark.core.case import Case
from layermark.devices.base import ON_HOST
from layermark.layers import attention, examples
from layermark.verify.checks import _references
from layermark.verify.inputs import make_inputs
from tests.layers.widening import widened


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_the_smallest_pieces_make_up_the_whole(layer, monkeypatch):
    for mode in layer.modes:
        inputs = make_inputs(case := Case(layer, mode))
        whole = layer.reference(np, mode, widened(layer, inputs))
        joined = {name: np.full(array.shape, np.nan) for name, array in whole.items()}
        with monkeypatch.context() as patch:
            patch.setattr(attention, "_MOST_SCORES", 40)  # blocks that straddle heads
            for name, piece, values in _references(ON_HOST._replace(piece=1), case, inputs):
                joined[name][piece] = values
        for name, array in whole.items():
            np.testing.assert_allclose(joined[name], array, rtol=1e-9, atol=1e-12, err_msg=name)
