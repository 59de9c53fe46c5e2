"""The reader and the references together, on the test cases of the ONNX standard."""

import warnings
from collections import Counter

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from layermark.core.axes import Mode
from layermark.layers._several import numbered
from layermark.workloads.readers.onnx_model import read_model
from layermark.workloads.workload import Workload

# The least number of cases that must be read, so that skipping them cannot pass.
LEAST = {
    **{"Conv": 6, "ConvTranspose": 11, "MaxPool": 14, "AveragePool": 14, "LRN": 2, "Gemm": 17},
    **{"GlobalAveragePool": 2, "GlobalMaxPool": 3, "MatMul": 5, "Softmax": 7, "LogSoftmax": 12},
    **{"BatchNormalization": 4, "Dropout": 6, "Identity": 2, "Clip": 3},
    **{"Relu": 1, "Sigmoid": 2, "Tanh": 2, "Softplus": 2, "Abs": 1, "Exp": 2, "Log": 2, "Sqrt": 2},
    **{"Softsign": 2, "Selu": 1, "Swish": 1, "Elu": 3, "LeakyRelu": 3, "ThresholdedRelu": 3},
    **{"HardSigmoid": 1, "Pow": 1, "Gelu": 4, "Add": 2, "Sum": 2, "Mul": 3, "Max": 3},
    **{"Concat": 12, "Split": 14, "Pad": 3, "Resize": 4, "LpPool": 2, "GlobalLpPool": 1},
    **{f"Reduce{name}": 8 for name in ("Sum", "Mean", "Prod", "Max", "Min", "L1", "SumSquare")},
    **{"ReduceLogSumExp": 8, "LayerNormalization": 19, "RMSNormalization": 19, "Attention": 12},
    **{"InstanceNormalization": 2, "SoftmaxCrossEntropyLoss": 12},
    **{"Transpose": 7, "Gather": 3, "Slice": 5, "Expand": 1, "Sub": 3, "Div": 3, "Sin": 2},
    **{"Cos": 2, "HardSwish": 1},
    **{"ConvInteger": 1, "MatMulInteger": 1, "QLinearConv": 1, "QLinearMatMul": 2},
}
TO_FOUR_DECIMALS = {"test_averagepool_2d_ceil_last_window_starts_on_pad"}  # its values are typed in
NAMES = {
    "batchnorm": ("x", "scale", "shift", "running_mean", "running_variance"),
    **dict.fromkeys(("layernorm", "instancenorm"), ("x", "scale", "shift")),
    **dict.fromkeys(("eltwise", "concat"), numbered("x", 9)),
    "cross_entropy": ("x", "labels"),
    "attention": ("x", "k", "v", "mask"),
    "gather": ("x", "indices"),
}


def operands(node, layer, arrays):
    """Ours, by name, and what Gemm does besides the product."""
    keys = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    given = dict(zip(NAMES.get(layer.kind, ("x", "w", "b")), arrays, strict=False))
    if layer.kind == "fully_connected" and not keys.get("transB"):
        given["w"] = given["w"].reshape(layer.c, -1).T
    if layer.kind == "attention":
        given["x"] = given["x"] * keys.get("scale", layer.scale) / layer.scale
        for name in "xkv" if given["x"].ndim == 3 else ():
            size = layer.v_head_size if name == "v" else layer.head_size
            given[name] = given[name].reshape(*given[name].shape[:2], -1, size).swapaxes(1, 2)
        if layer.mask:
            given["mask"] = np.broadcast_to(given["mask"], layer.mask_shape)
    if node.op_type == "Gather":
        given["indices"] = given["indices"].astype(int)
    if node.op_type == "Slice":  # the reader takes the axes before the last sliced one as cut
        x, starts, ends, *rest = (
            each.astype(int) if at else each for at, each in enumerate(arrays)
        )
        axes, steps = (*rest, *(np.arange(len(starts)), [1] * len(starts))[len(rest) :])
        for axis, *run in zip(axes % x.ndim, starts, ends, steps, strict=True):
            if axis < "ncw".index(layer.axis):
                given["x"] = given["x"][*[slice(None)] * axis, slice(*run)]
    if node.op_type != "Gemm":
        return given, 0
    given["x"] = keys.get("alpha", 1) * given["x"]
    given["b"] = keys.get("beta", 1) * given.get("b", 0)
    return given, 0 if getattr(layer, "bias", False) else given["b"]


def in_int8(node, layer, arrays):
    """The standard's operands, moved from their zero points to ours, and what moves y back."""
    if layer.requantize:
        x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = arrays
        scale = {"scale": x_scale * w_scale / y_scale}
    else:
        (x, w, x_zero, w_zero, *_), y_zero, scale = (*arrays, 0), 0, {}
    zero = layer.in_int8.zero
    given, _ = operands(node, layer, [x - x_zero + zero.x, w - w_zero + zero.w])
    return given | scale, y_zero - zero.y


def has_other_mask(node, arrays):
    """Ours is an addend of every score, and the heads share it."""
    if node.op_type != "Attention" or len(arrays) < 4:
        return False
    mask = arrays[3]
    return mask.dtype == bool or mask.shape[-3:-2] > (1,) or not np.isfinite(mask).all()


def computed(case, arrays):
    """Our outputs, each with the standard's. None if the node is not one of our layers."""
    (node,), workload = case.model.graph.node, Workload("", case.name)
    for name, array in list(zip(filter(None, node.input), arrays, strict=True))[1:]:
        case.model.graph.initializer.append(numpy_helper.from_array(array, name))
    read_model(case.model.SerializeToString(), workload, {})
    if not workload.items or has_other_mask(node, arrays):
        return None
    layer, is_int8 = workload.items[0].layer, workload.items[0].precision == "int8"
    definition, prepared = (layer.in_int8, in_int8) if is_int8 else (layer, operands)
    mode = Mode.FORWARD if "training_mode" in case.name else Mode.INFERENCE
    given, addend = prepared(node, layer, [array.astype(np.float64) for array in arrays])
    specs = definition.inputs(mode).items()
    results = definition.reference(np, mode, {n: given[n].reshape(s.shape) for n, s in specs})
    if layer.kind == "attention" and arrays[0].ndim == 3:
        results["y"] = results["y"].swapaxes(1, 2)
    named = zip(numbered("y", 9), case.data_sets[0][1], strict=False)
    pairs = [(results[name].reshape(y.shape) + addend, y) for name, y in named if name in results]
    if is_int8 and layer.requantize:  # with another zero point, each saturates elsewhere
        theirs = np.iinfo(pairs[0][1].dtype)
        return [np.clip(pairs[0], max(addend - 128, theirs.min), min(addend + 127, theirs.max))]
    return pairs


def in_float32(case):
    for tensor in (case.model.graph.input[0], *case.model.graph.output):
        tensor.type.tensor_type.elem_type = TensorProto.FLOAT
    return case


def test_the_references_give_the_standards_outputs():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    checked, wrong = Counter(), []
    for case in cases:
        node, *others = case.model.graph.node
        if others or node.op_type not in LEAST or "training_dropout" in case.name:
            continue
        arrays, outputs = case.data_sets[0]
        if not all(isinstance(each, np.ndarray | np.generic) for each in arrays):
            continue
        if (node.op_type, outputs[0].dtype) == ("ReduceLogSumExp", np.float64):  # it has no others
            case, arrays = in_float32(case), [arrays[0].astype(np.float32), *arrays[1:]]
        elif outputs[0].dtype not in (np.float32, np.int32, np.int8, np.uint8):
            continue
        if not outputs[0].size or not (pairs := computed(case, list(map(np.asarray, arrays)))):
            continue
        checked[node.op_type] += 1
        for y, wanted in pairs:
            # The standard's own 1e-3 would pass an LRN without its window.
            floor = 1e-4 if case.name in TO_FOUR_DECIMALS else 2e-7 * np.abs(wanted).max()
            if not np.allclose(y, wanted, rtol=2e-6, atol=floor):
                wrong.append(case.name)
    assert not wrong
    assert {name: checked[name] for name, least in LEAST.items() if checked[name] < least} == {}
