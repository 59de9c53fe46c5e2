"""The bias and its gradient, which convolution and fully connected share."""

import math

from layermark.backends.cudnn_graph._graph import Graph, GraphOperation, View, op
from layermark.core.axes import Layout


def add_bias(y: View, name: str = "b") -> GraphOperation:
    """Channels are the last axis of a batch of matrices, and the second of a batch of images."""
    channels = 2 if len(y.shape) == 3 else 1
    shape = tuple(size if axis == channels else 1 for axis, size in enumerate(y.shape))
    return op("bias", View(name, shape, y.order))


def bias_in_place(y: View) -> Graph:
    """Elementwise engines refuse NCHW images and a lone channel, but take them as matrices."""
    batch, channels, *image = y.shape
    if channels > 1 and y.order == Layout.NHWC.order(len(y.shape)):
        return op("bias", y, *add_bias(y).operands).into(y)
    rows = View.of(y.name, (batch, channels, math.prod(image)))
    return op("bias", rows, View.of("b", (1, channels, 1))).into(rows)


def bias_gradient(dy: View) -> Graph:
    """As the gradient of a filter over an image of ones: cuDNN reduces only NHWC into f32."""
    batch, channels, *image = dy.shape
    ones = View("ones", (batch, 1, *image), dy.order)
    unit = [1] * len(image)
    db = View("db", (channels, 1, *unit), dy.order)
    window = {"padding": [0] * len(image), "stride": unit, "dilation": unit}
    return op("conv_wgrad", ones, dy, **window).into(db)._replace(allows_tf32=False)
