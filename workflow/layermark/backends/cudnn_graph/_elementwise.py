"""What the layers that work element by element share."""

import math

from layermark.backends.cudnn_graph._graph import View
from layermark.core.axes import Layout
from layermark.core.tensors import Shape


def rows(name: str, shape: Shape) -> View:
    """The shape is nothing to the function, but much to an engine, which tiles rows by channels.

    Rows of 64 get its widest loads. It refuses NCHW, and a lone channel unless that is a matrix.
    """
    size = math.prod(shape)
    width = math.gcd(size, 64)
    width = width if width > 1 else next((side for side in shape[1:] if side > 1), 1)
    if width == 1:
        return View.of(name, (1, 1, size))
    return View.of(name, (size // width, width, 1, 1), Layout.NHWC)
