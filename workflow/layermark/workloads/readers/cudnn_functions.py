"""cuDNN's fixed functions, such as cudnnConvolutionForward, as our layers."""

import re
from collections.abc import Callable
from dataclasses import replace

from layermark.core.axes import Mode
from layermark.core.errors import Unsupported
from layermark.workloads.readers.cudnn_descriptors import (
    Operation,
    allowing_tf32,
    convolution,
    eltwise,
    layer_on,
    pooling,
    reduction,
)
from layermark.workloads.readers.draft import (
    NO_SUCH_LAYER,
    Keys,
    LayerDraft,
    activation_keys,
    tensor_keys,
)

# These take a convolution's descriptors to choose its algorithm, in the order of the call itself.
SEARCH = re.compile(r"(?:Find|Get)(Convolution(?:Forward|Backward\w+?))(?:Algorithm(?!Max)|Work)")
_FIRST_WITH_TF32 = 8000
_ACTIVATIONS = {
    **{name.upper(): name for name in ("sigmoid", "relu", "tanh", "clipped_relu", "elu")},
    "SWISH": "silu",
}
_POOL_MODES = {
    **dict.fromkeys(("MAX", "MAX_DETERMINISTIC"), "max"),
    "AVERAGE_COUNT_INCLUDE_PADDING": "avg_include_padding",
    "AVERAGE_COUNT_EXCLUDE_PADDING": "avg_exclude_padding",
}


def function_draft(call: Operation, version: int) -> LayerDraft:
    if search := SEARCH.match(call.name):
        call = replace(call, name=search[1])
    for start, reader in _READERS.items():
        if call.name.startswith(start):
            draft = reader(call)
            if draft.kind != "convolution":
                return draft
            math = call.get("mathType")
            return allowing_tf32(draft, version >= _FIRST_WITH_TF32 and math != "CUDNN_FMA_MATH")
    raise Unsupported(NO_SUCH_LAYER)


def _mode(call: Operation) -> Mode:
    if "Inference" in call.name:
        return Mode.INFERENCE
    return Mode.BACKWARD if "Backward" in call.name else Mode.FORWARD


def _convolution(call: Operation) -> LayerDraft:
    window, mode = call.holding("padA"), Mode.FORWARD
    if "BackwardData" in call.name:
        (w, y, x), mode = call.tensors(3), Mode.BACKWARD_DATA
    elif "BackwardFilter" in call.name:
        (x, y, w), mode = call.tensors(3), Mode.BACKWARD_WEIGHTS
    elif "BiasActivation" in call.name:
        (x, w), y = call.tensors(2), call.part("yDesc", "destDesc")
    else:
        x, w, y = call.tensors(3)
    draft = convolution(x, w, y, window, mode)
    adds = bool(call.real("beta", 0) or call.real("alpha2", 0))
    keys, left_out = dict(draft.keys), [*draft.left_out, *["addend of a convolution"] * adds]
    if "BiasActivation" in call.name:
        fusions = {"RELU": "relu", "IDENTITY": "none"}
        fused = call.part("activationDesc").meaning("mode", "CUDNN_ACTIVATION_", fusions)
        keys |= {"bias": True, "fuse": fused}
    return replace(draft, keys=keys, left_out=left_out)


def _on_input(call: Operation, kind: str, keys: Keys, *left_out: str) -> LayerDraft:
    """A layer all of whose data has one shape."""
    (x,) = call.tensors(1)
    return layer_on(kind, tensor_keys(x.shape) | keys, _mode(call), [x], *left_out)


def _pooling(call: Operation) -> LayerDraft:
    window, mode = call.holding("windowDimA"), _mode(call)
    x, y = call.tensors(2) if mode is Mode.FORWARD else call.tensors(3)[:0:-1]
    kernel, stride, pad = map(window.numbers, ("windowDimA", "strideA", "paddingA"))
    pool_mode = window.meaning("mode", "CUDNN_POOLING_", _POOL_MODES)
    return pooling(x, y, pool_mode, mode, kernel_size=kernel, stride=stride, pad=pad, pad_end=pad)


def _activation(call: Operation) -> LayerDraft:
    function = call.meaning("mode", "CUDNN_ACTIVATION_", _ACTIVATIONS)
    coefficient = call.real("coef", 1) if function in ("clipped_relu", "elu") else None
    return _on_input(call, "activation", activation_keys(function, coefficient))


def _lrn(call: Operation) -> LayerDraft:
    names = {"local_size": "lrnN", "alpha": "lrnAlpha", "beta": "lrnBeta", "k": "lrnK"}
    return _on_input(call, "lrn", {key: call[name] for key, name in names.items()})


def _softmax(call: Operation) -> LayerDraft:
    algorithm = call.get("algorithm") or call["algo"]
    keys: Keys = {"softmax_algo": algorithm.removeprefix("CUDNN_SOFTMAX_").lower()}
    keys["softmax_mode"] = call["mode"].removeprefix("CUDNN_SOFTMAX_MODE_").lower()
    return _on_input(call, "softmax", keys)


def _batchnorm(call: Operation) -> LayerDraft:
    """The factor of the running averages is left out, since the other passes do not show it."""
    keys: Keys = {"epsilon": call.real("epsilon", 1e-5)}
    keys["batchnorm_mode"] = "per_activation" if "PER_ACT" in call["mode"] else "spatial"
    statistics = call.get("saveMean") or call.get("savedMean") or call.get("resultSaveMean")
    keys["save_intermediates"] = statistics != "NULL_PTR"
    fusion = call.get("bnOps") or call.get("normOps")
    left_out = [f"fused {each.lower()}" for each in ("ADD", "ACTIVATION") if each in fusion]
    return _on_input(call, "batchnorm", keys, *left_out)


def _transform(call: Operation) -> LayerDraft:
    source, result = call.tensors(2)
    if source.data_type != result.data_type:
        raise Unsupported("it converts a type")
    if source.shape != result.shape or not (source.layouts and result.layouts):
        raise Unsupported("it converts a layout that Layermark has no name for")
    origin = "same" if result.layouts[0] in source.layouts else source.layouts[0]
    keys = tensor_keys(source.shape) | {"from_layout": origin}
    return layer_on("bypass", keys, Mode.FORWARD, [result])


def _tensor_operation(call: Operation) -> LayerDraft:
    return eltwise(call["op"].removeprefix("CUDNN_OP_TENSOR_"), *call.tensors(2))


# By the start of the function's name, without `cudnn`.
_READERS: dict[str, Callable[[Operation], LayerDraft]] = {
    "ConvolutionBackwardBias": lambda call: reduction("ADD", *call.tensors(2)),
    "Convolution": _convolution,
    "Pooling": _pooling,
    "Activation": _activation,
    "LRNCrossChannel": _lrn,
    "Softmax": _softmax,
    "BatchNormalization": _batchnorm,
    "Normalization": _batchnorm,
    "Dropout": lambda call: _on_input(call, "dropout", {"dropout_probability": call["dropout"]}),
    "OpTensor": _tensor_operation,
    "AddTensor": lambda call: eltwise("ADD", *call.tensors(2)),
    "ReduceTensor": lambda call: reduction(call["op"], *call.tensors(2)),
    "TransformTensor": _transform,
}
