"""What sums or picks over axes: pooling, reductions, norms, softmax and the loss."""

import re

from layermark.core.errors import Unsupported
from layermark.layers._windows import Axis
from layermark.workloads.readers.draft import (
    Keys,
    LayerDraft,
    axis_keys,
    layernorm_keys,
    reduce_keys,
    softmax_keys,
    tensor_keys,
    window_keys,
)
from layermark.workloads.readers.model_keys import groupnorm_draft
from layermark.workloads.readers.pytorch_calls.call import Call, Readers

_REDUCE_MODES = {"amax": "max", "amin": "min"}
_REDUCE_MODES |= {name: name for name in ("sum", "mean", "prod", "logsumexp")}
_POOLS = [f"{way}_pool{rank}d" for way in ("max", "avg") for rank in (1, 2, 3)]
_BATCH_NORMS = ("", "_legit", "_legit_no_training", "_legit_functional")


def _images(call: Call) -> tuple[int, ...]:
    """The input of a pooling, whose batch axis is optional."""
    rank = int(re.sub(r"\D", "", call.name))
    return (1, *call.x.shape)[-rank - 2 :]


def _pooling(call: Call) -> LayerDraft:
    x = _images(call)
    kernel, pads = (call.along_axes(name, len(x) - 2, 0) for name in ("kernel_size", "padding"))
    if max(call.along_axes("dilation", 1, 1)) > 1 or call.get("divisor_override"):
        raise Unsupported("Layermark's pooling has no dilation, and no divisor of your choice")
    strides = call.along_axes("stride", len(kernel), kernel)
    average = "avg_include_padding" if call.get("count_include_pad") and any(pads) else "avg"
    keys: Keys = {"pool_mode": "max" if "max" in call.name else average}
    keys["pad_mode"] = "ceil" if call.get("ceil_mode") else "floor"
    axes = list(map(Axis, x[2:], kernel, strides, pads, pads))
    return LayerDraft("pooling", tensor_keys(x) | axis_keys(axes) | keys)


def _adaptive_pooling(call: Call) -> LayerDraft:
    x = _images(call)
    sizes = list(zip(x[2:], call.result.shape[2 - len(x) :], strict=True))
    if any(size % output for size, output in sizes):
        raise Unsupported("its windows differ in size, which those of Layermark's pooling cannot")
    keys = window_keys(kernel_size=[size // output for size, output in sizes])
    mode = "max" if "max" in call.name else "avg"
    return LayerDraft("pooling", tensor_keys(x) | keys | {"pool_mode": mode})


def _reduction(call: Call) -> LayerDraft:
    x, axes = call.x.shape, call.get("dim", [])
    axes = (axes if isinstance(axes, list) else [axes]) or range(len(x))
    return LayerDraft("reduce", reduce_keys(_REDUCE_MODES[call.name], x, axes))


def _batchnorm(call: Call) -> LayerDraft:
    keys = {"epsilon": call.get("eps"), "exp_avg_factor": call.get("momentum")}
    return LayerDraft("batchnorm", tensor_keys(call.x.shape) | keys)


def _layernorm(call: Call) -> LayerDraft:
    keys = layernorm_keys(call.x.shape, -len(call.get("normalized_shape")), "rms" in call.name)
    return LayerDraft("layernorm", keys | {"epsilon": call.get("eps", 1e-5)})


def _instancenorm(call: Call) -> LayerDraft:
    return LayerDraft("instancenorm", tensor_keys(call.x.shape) | {"epsilon": call.get("eps")})


def _groupnorm(call: Call) -> LayerDraft:
    return groupnorm_draft(call.x.shape, call.get("group"), call.get("eps"))


def _softmax(call: Call) -> LayerDraft:
    algorithm = "log" if "log" in call.name else "accurate"
    keys = softmax_keys(call.x.shape, call.get("dim"))
    return LayerDraft("softmax", keys | {"softmax_algo": algorithm})


def _cross_entropy(call: Call) -> LayerDraft:
    if call.get("weight") or call.get("label_smoothing"):
        raise Unsupported("Layermark's cross_entropy has no class weights and no label smoothing")
    keys = {
        "label_mode": "dense" if "float" in call.get("target").dtype else "sparse",
        "reduce_mode": ("none", "mean", "sum")[call.get("reduction")],
    }
    return LayerDraft("cross_entropy", tensor_keys(call.x.shape) | keys)


READERS: Readers = {
    **dict.fromkeys((*_POOLS, *(f"{name}_with_indices" for name in _POOLS)), _pooling),
    **dict.fromkeys((f"adaptive_{name}" for name in _POOLS), _adaptive_pooling),
    **dict.fromkeys(_REDUCE_MODES, _reduction),
    **dict.fromkeys(("batch_norm", *(f"native_batch_norm{s}" for s in _BATCH_NORMS)), _batchnorm),
    **dict.fromkeys(("native_layer_norm", "rms_norm"), _layernorm),
    "instance_norm": _instancenorm,
    "native_group_norm": _groupnorm,
    **dict.fromkeys(("softmax", "log_softmax", "safe_softmax"), _softmax),
    "cross_entropy_loss": _cross_entropy,
}
