"""What sums over axes: reductions, norms, softmax and the loss."""

import math

from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import (
    LayerDraft,
    layernorm_keys,
    reduce_keys,
    softmax_keys,
    tensor_keys,
)
from layermark.workloads.readers.model_keys import groupnorm_draft
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers
from layermark.workloads.readers.onnx_nodes.windows import global_pooling

REDUCE_MODES = {
    **{
        f"Reduce{name}": name.lower() for name in ("Sum", "Mean", "Prod", "Max", "Min", "LogSumExp")
    },
    "ReduceL1": "abs_sum",
    "ReduceSumSquare": "square_sum",
}
_NO_LABEL = -100  # PyTorch writes this ignore_index unless it is given one


def _reduction(node: OnnxNode) -> LayerDraft:
    x, mode, axes = node.shape(0), REDUCE_MODES[node.operator], node.integers("axes", 1)
    if not axes and node.get("noop_with_empty_axes"):
        raise Unsupported("it reduces no axis")
    is_of_image = len(x) > 3 and sorted(axis % len(x) for axis in axes) == list(range(2, len(x)))
    if is_of_image and mode in ("mean", "max"):  # as PyTorch and TensorFlow export global pooling
        return global_pooling(node)
    return LayerDraft("reduce", reduce_keys(mode, x, axes or range(len(x))))


def _layernorm(node: OnnxNode) -> LayerDraft:
    x, axis = node.shape(0), node.get("axis", -1)
    keys = layernorm_keys(x, axis, is_rms=node.operator == "RMSNormalization")
    for shape in (node.shape(position) for position in (1, 2) if node.has_input(position)):
        if math.prod(shape) != keys["c"] or math.prod(shape[: -len(x[axis:])]) != 1:
            raise Unsupported("Layermark's layernorm has a scale and a shift for each feature")
    return LayerDraft("layernorm", keys | {"epsilon": node.get("epsilon", 1e-5)})


def _instancenorm(node: OnnxNode) -> LayerDraft:
    x = node.shape(0)
    return groupnorm_draft(x, node.get("num_groups", x[1]), node.get("epsilon", 1e-5))


def _cross_entropy(node: OnnxNode) -> LayerDraft:
    if node.has_input(2) or node.get("ignore_index", _NO_LABEL) != _NO_LABEL:
        raise Unsupported("Layermark's cross_entropy weighs all classes alike")
    keys = {"label_mode": "sparse", "reduce_mode": node.get("reduction", "mean")}
    left_out = ["log_prob of SoftmaxCrossEntropyLoss"] * any(node.proto.output[1:])
    return LayerDraft("cross_entropy", tensor_keys(node.shape(0)) | keys, left_out=left_out)


def _lrn(node: OnnxNode) -> LayerDraft:
    keys = {"local_size": node.get("size"), "k": node.get("bias", 1)}
    keys |= {"alpha": node.get("alpha", 1e-4), "beta": node.get("beta", 0.75)}
    return LayerDraft("lrn", tensor_keys(node.shape(0)) | keys)


def _softmax(node: OnnxNode) -> LayerDraft:
    x, is_flattened = node.shape(0), node.opset < 13
    axis = node.get("axis", 1 if is_flattened else -1)
    keys = softmax_keys(x, axis)
    if is_flattened and math.prod(x[axis:]) > x[axis]:
        keys["softmax_mode"] = "instance"
    return LayerDraft(
        "softmax", keys | {"softmax_algo": "log" if "Log" in node.operator else "accurate"}
    )


def _batchnorm(node: OnnxNode) -> LayerDraft:
    keys = {
        "epsilon": node.get("epsilon", 1e-5),
        "exp_avg_factor": round(1 - node.get("momentum", 0.9), 6),
        "batchnorm_mode": "spatial" if node.get("spatial", 1) else "per_activation",
    }
    return LayerDraft("batchnorm", tensor_keys(node.shape(0)) | keys)


READERS: Readers = {
    **dict.fromkeys(REDUCE_MODES, _reduction),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layernorm),
    **dict.fromkeys(("InstanceNormalization", "GroupNormalization"), _instancenorm),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "SoftmaxCrossEntropyLoss": _cross_entropy,
    "LRN": _lrn,
    "BatchNormalization": _batchnorm,
}
