"""Resize. PyTorch's plain `nearest` does not go by the cells' centres."""

import math
from functools import partial

from torch.nn.functional import interpolate

from layermark.backends.torch._operation import CallSetting, Operation
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.layers.resize import Resize

# A sum that is rounded to f16 or bf16 after each term passes the limit at about this length. A
# bilinear gradient has 36 terms at a scale of 3, and 64 at a scale of 4.
_MOST_ROUNDED_TERMS = 40


def operation(layer: Resize, setting: CallSetting) -> Operation:
    is_half = setting.precision in (Precision.F16, Precision.BF16)
    adds_atomically = setting.device == "gpu" and layer.resize_mode != "nearest"
    if adds_atomically and is_half and setting.mode.is_backward:
        scale = math.prod(layer.output_shape) / math.prod(layer.input_shape)
        if (terms := scale * 2 ** len(layer.image_axes)) > _MOST_ROUNDED_TERMS:
            raise Unsupported(
                f"on a GPU, PyTorch sums this gradient's {terms:.0f} terms in {setting.precision}, "
                "which loses more accuracy than the limit allows"
            )
    linear = "trilinear" if layer.d else "bilinear"
    mode = "nearest-exact" if layer.resize_mode == "nearest" else linear
    return Operation("interpolate", partial(interpolate, size=layer.output_shape[2:], mode=mode))
