"""Fully connected."""

from torch.nn.functional import linear

from layermark.backends.torch import _int8
from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.core.axes import Precision
from layermark.layers.fully_connected import FullyConnected


def operation(layer: FullyConnected, setting: CallSetting) -> Operation:
    shapes = {"x": layer.input_shape, "w": layer.weights_shape, "y": layer.output_shape}
    forms = {name: TensorForm.rows(shape, setting.layout) for name, shape in shapes.items()}
    if setting.precision is Precision.INT8:
        return _int8.fully_connected(layer, setting, forms)
    return Operation("linear", linear, ("x", "w", "b") if layer.bias else ("x", "w"), forms=forms)
