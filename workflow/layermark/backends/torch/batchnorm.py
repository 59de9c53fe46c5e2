"""Batch normalisation. Per activation, each image is one row of channels."""

from typing import Any

import torch
from torch import Tensor

from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.layers.batchnorm import BatchNorm

_RUNNING = ("running_mean", "running_variance")
_SAVED = ("mean", "inverse_std")


def operation(layer: BatchNorm, setting: CallSetting) -> Operation:
    if setting.mode.is_backward and not layer.save_intermediates:
        raise Unsupported("PyTorch's backward pass needs the statistics that were saved")
    trains = setting.mode is not Mode.INFERENCE
    factor, epsilon = layer.exp_avg_factor, layer.epsilon

    def call(*tensors: Tensor) -> Any:
        # What `batch_norm` calls, before it drops the saved statistics.
        return torch._batch_norm_impl_index(*tensors, trains, factor, epsilon, True)

    takes = ("x", "scale", "shift", *_RUNNING)
    gives = ("y", *_SAVED) if trains and layer.save_intermediates else ("y",)
    rows = TensorForm.rows(layer.input_shape, setting.layout)
    forms = dict.fromkeys((*takes[1:], *_SAVED), TensorForm((-1,), rows.order))
    if not layer.is_spatial:
        forms |= {"x": rows, "y": rows}
    return Operation("batch_norm", call, takes, gives, forms, constants=_RUNNING)
