"""A layer's inputs as its reference takes them."""

import numpy as np

from layermark.core.axes import Mode
from layermark.core.tensors import Role


def widened(layer, inputs):
    """In float64, but for indices."""
    indices = [name for name, s in layer.inputs(Mode.FORWARD).items() if s.role is Role.INDEX]
    return {name: a if name in indices else a.astype(np.float64) for name, a in inputs.items()}
