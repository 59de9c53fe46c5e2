"""Fully connected."""

from collections.abc import Mapping

from torch.nn.functional import linear

from layermark.backends.torch import _int8
from layermark.backends.torch._operation import CallSetting, Operation, TensorForm
from layermark.backends.torch._packed import packed_product
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported
from layermark.layers.fully_connected import FullyConnected


def operation(layer: FullyConnected, setting: CallSetting) -> Operation:
    shapes = {"x": layer.input_shape, "w": layer.weights_shape, "y": layer.output_shape}
    forms = {name: TensorForm.rows(shape, setting.layout) for name, shape in shapes.items()}
    if layer.weights != "same":
        return _with_stored_weights(layer, setting, forms)
    if setting.precision.is_quantised:
        return _int8.fully_connected(layer, setting, forms)
    return Operation("linear", linear, ("x", "w", "b") if layer.bias else ("x", "w"), forms=forms)


def _with_stored_weights(
    layer: FullyConnected, setting: CallSetting, forms: Mapping[str, TensorForm]
) -> Operation:
    if layer.features != layer.c and setting.layout is not Layout.NCHW:
        raise Unsupported("the groups of weight-only formats follow an image in nchw")
    w, scales = setting.inputs["w"], setting.inputs["w_scale"]
    name, multiply, flags = packed_product(layer.weights, w, scales, layer.n, setting)
    if layer.bias:
        return Operation(
            f"{name}+add_", lambda x, b: multiply(x).add_(b), ("x", "b"), forms=forms, flags=flags
        )
    return Operation(name, multiply, forms=forms, flags=flags)
