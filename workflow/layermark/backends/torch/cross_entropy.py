"""Cross-entropy."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from torch.nn.functional import cross_entropy

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.core.axes import Layout
from layermark.layers.cross_entropy import CrossEntropy


def operation(layer: CrossEntropy, setting: CallSetting) -> Operation:
    n, c, *image = layer.input_shape
    if setting.layout is Layout.NHWC or math.prod(image) == 1:  # each position is a row
        scores, positions = (
            TensorForm((-1, c), Layout.NHWC.order(2 + len(image))),
            TensorForm((-1,)),
        )
    else:
        scores, positions = TensorForm(layer.input_shape), TensorForm((n, *image))
    forms = {
        "x": scores,
        "labels": scores if layer.label_mode == "dense" else replace(positions, dtype=np.int64),
        "y": positions if layer.reduce_mode == "none" else TensorForm(()),
    }
    call = partial(cross_entropy, reduction=layer.reduce_mode)
    return Operation("cross_entropy", call, ("x", "labels"), forms=forms, constants=("labels",))
