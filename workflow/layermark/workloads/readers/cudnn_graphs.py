"""A graph of cuDNN's backend API as one of our layers. What it fuses besides is listed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from layermark.core.axes import Layout, Mode
from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Shape
from layermark.workloads.readers.cudnn_descriptors import (
    Descriptor,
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
    LayerDraft,
    activation_keys,
    attention_keys,
    broadcast_batches,
    clip_keys,
    layernorm_keys,
    product_keys,
    tensor_keys,
)

_CONVOLUTIONS = {
    "CONVOLUTION_FORWARD": Mode.FORWARD,
    "CONVOLUTION_BACKWARD_DATA": Mode.BACKWARD_DATA,
    "CONVOLUTION_BACKWARD_FILTER": Mode.BACKWARD_WEIGHTS,
}
_ACTIVATIONS = {
    **{name.upper(): name for name in ("tanh", "sigmoid", "gelu", "elu", "abs", "exp", "log")},
    **{"GELU_APPROX_TANH": "gelu_tanh", "SWISH": "silu", "SOFTPLUS": "soft_relu"},
}
# The log prints these two enums as numbers: cudnnResampleMode_t and cudnnBackendNormMode_t.
_POOL_MODES = {"2": "avg_include_padding", "3": "max", "4": "avg_exclude_padding"}
_NORMS = {"0": "layer", "1": "instance", "2": "batch", "4": "rms"}


def graph_draft(nodes: Sequence[Operation], uses_tensor_cores: bool) -> LayerDraft:
    if not nodes:
        raise Unsupported("the log does not show this plan's operations")
    names = [_name(node) for node in nodes]
    if "SDPA_FWD" in names or "SDPA_BWD" in names or (names.count("MATMUL") > 1 and "EXP" in names):
        return _attention(nodes, names)
    main = min(nodes, key=lambda node: (*_READERS, node.name).index(node.name))
    if main.name not in _READERS:
        raise Unsupported(NO_SUCH_LAYER)
    rest = [node for node in nodes if node is not main and node.name != "RESHAPE"]
    draft = _READERS[main.name](main)
    if main.name == "CONVOLUTION_FORWARD":
        draft = _with_fusions(draft, main, rest)
    # Between fused operations, data has the type in which it is computed.
    stored = [x for node in nodes for x in node.parts.values() if x.get("isVirtual") == "false"]
    is_fed = main.tensors(1)[0].get("isVirtual") == "true"
    draft = replace(draft, precision=stored[0].precision) if is_fed and stored else draft
    left_out = [*draft.left_out, *(f"fused {_name(node).lower()[:40]}" for node in rest)]
    is_product = draft.kind in ("convolution", "matmul")
    return allowing_tf32(replace(draft, left_out=left_out), uses_tensor_cores and is_product)


def _name(node: Operation) -> str:
    is_pointwise = node.name == "POINTWISE"
    return node.get("mode").removeprefix("CUDNN_POINTWISE_") if is_pointwise else node.name


def _convolution(node: Operation) -> LayerDraft:
    x, w, y = (node.part(f"{name}Desc", f"d{name}Desc") for name in "xwy")
    draft = convolution(x, w, y, node.part("convDesc"), _CONVOLUTIONS[node.name])
    addend = ["addend of a convolution"] * bool(node.real("beta", 0))
    return replace(draft, left_out=[*draft.left_out, *addend])


def _with_fusions(draft: LayerDraft, main: Operation, rest: list[Operation]) -> LayerDraft:
    """Take a bias and a ReLU that follow the convolution out of `rest`, and into the layer."""
    keys, output = dict(draft.keys), main.part("yDesc")
    per_channel = (1, output.shape[1], *[1] * len(output.shape[2:]))
    for node in list(rest):
        operands = [node.parts[name] for name in ("xDesc", "bDesc") if name in node.parts]
        others = [each for each in operands if each.get("uid") != output.get("uid")]
        if node.name != "POINTWISE" or len(others) == len(operands):
            continue
        output = node.part("yDesc", "dxDesc")
        if "fuse" in keys:
            continue
        if (
            _name(node) == "ADD"
            and "bias" not in keys
            and [*(x.shape for x in others)] == [per_channel]
        ):
            keys["bias"] = True
        elif fused := _fused_relu(node):
            keys["fuse"] = fused
        else:
            continue
        rest[:] = [each for each in rest if each is not node]
    if "requantize" in keys:
        keys["requantize"] = output.data_type == "INT8"
    return replace(draft, keys=keys)


def _relu_parameters(node: Operation) -> tuple[float, float, float]:
    low, high = node.real("ReluLowerClip", 0), node.real("ReluUpperClip", 1e38)
    return low, min(high, 1e38), node.real("ReluLowerClipSlope", 0)


def _fused_relu(node: Operation) -> str | None:
    fusions = {(0.0, 1e38, 0.0): "relu", (0.0, 6.0, 0.0): "relu6"}
    return fusions.get(_relu_parameters(node)) if _name(node) == "RELU_FWD" else None


def _pointwise(node: Operation) -> LayerDraft:
    name, (x,) = _name(node), node.tensors(1)
    if "bDesc" in node.parts:
        return eltwise(name, x, node.part("bDesc"))
    function = name.removesuffix("_FWD").removesuffix("_BWD")
    if function == "RELU":
        low, high, slope = _relu_parameters(node)
        keys = activation_keys("leaky_relu", slope) if slope else clip_keys(low, high)
    elif function in _ACTIVATIONS and node.real("SoftplusBeta", 1) == 1:
        alpha = node.real("EluAlpha", 1) if function == "ELU" else None
        keys = activation_keys(_ACTIVATIONS[function], alpha)
    else:
        raise Unsupported(f"Layermark has no activation like {function.lower()[:40]}")
    mode = Mode.BACKWARD if name.endswith("_BWD") else Mode.FORWARD
    return layer_on("activation", tensor_keys(x.shape) | keys, mode, [x])


def _matrix_order(x: Descriptor) -> tuple[bool, bool]:
    """Whether its matrices are stored transposed, and whether they are packed."""
    *batch, rows, columns = range(len(x.shape))
    if x.is_packed((*batch, rows, columns)):
        return False, True
    return x.numbers("strideA")[rows] == 1, x.is_packed((*batch, columns, rows))


def _matmul(node: Operation) -> LayerDraft:
    a, b = node.part("aDesc"), node.part("bDesc")
    (transpose_a, is_a_packed), (transpose_b, is_b_packed) = map(_matrix_order, (a, b))
    left, right, left_out = broadcast_batches(a.shape, b.shape, transpose_a)
    left_out += ["set of strides"] * (not (is_a_packed and is_b_packed))
    left_out += ["mixing of types"] * (a.data_type != b.data_type)
    keys = product_keys(left, right, transpose_a, transpose_b)
    return LayerDraft("matmul", keys, [Mode.FORWARD], a.precision, Layout.NCHW, left_out)


def _norm(node: Operation) -> LayerDraft:
    """Epsilon is a tensor here, so the log does not tell its value."""
    x, kind = node.part("xDesc"), node.meaning("mode", "", _NORMS)
    forward = Mode.INFERENCE if node.get("fmode") == "0" else Mode.FORWARD
    mode = Mode.BACKWARD if "BACKWARD" in node.name else forward
    if kind in ("batch", "instance"):
        return layer_on(f"{kind}norm", tensor_keys(x.shape), mode, [x])
    scale = node.part("scaleDesc").shape
    axes = [at for at, size in enumerate(scale) if size > 1] or [len(scale) - 1]
    if len(scale) != len(x.shape) or any(size > 1 for size in x.shape[axes[-1] + 1 :]):
        raise Unsupported("Layermark's layernorm is over the last axes")
    keys = layernorm_keys(x.shape, axes[0], is_rms=kind == "rms")
    return LayerDraft("layernorm", keys, [mode], x.precision, Layout.NCHW)


def _resample(node: Operation) -> LayerDraft:
    x, y = (node.part(f"{name}Desc", f"d{name}Desc") for name in "xy")
    window, mode = node.holding("windowDimA"), Mode.FORWARD if "FWD" in node.name else Mode.BACKWARD
    pool_mode = window.meaning("mode", "", _POOL_MODES)
    names = {"kernel_size": "windowDimA", "stride": "strideA"}
    names |= {"pad": "prePaddingA", "pad_end": "postPaddingA"}
    return pooling(x, y, pool_mode, mode, **{key: window.numbers(it) for key, it in names.items()})


def _attention(nodes: Sequence[Operation], names: list[str]) -> LayerDraft:
    """Either one node, or spelled out: two products forward, and more in the backward pass."""
    products = [node for node in nodes if node.name == "MATMUL"]
    if fused := next((node for node in nodes if node.name.startswith("SDPA")), None):
        q, is_backward = fused.part("qDesc"), fused.name == "SDPA_BWD"
        k, v = fused.part("kDesc").shape, fused.part("vDesc").shape
        sides = ("seqLenQDesc", "blockMaskDesc")
        has_mask = any(fused.parts.get(it, Descriptor()).get("dimA").strip("[]") for it in sides)
    else:
        q, is_backward, has_mask = products[0].part("aDesc"), len(products) > 2, False
        k = _transposed(products[0].part("bDesc").shape)
        v = _values(products[1:], k) if is_backward else products[1].part("bDesc").shape
    indices = {node.part("yDesc").get("uid") for node in nodes if _name(node) == "GEN_INDEX"}
    comparisons = [node for node in nodes if _name(node).startswith("CMP_")]
    # A causal mask compares the row's index with the column's, as they are.
    causal = [it for it in comparisons if {x.get("uid") for x in it.tensors(2)} <= indices]
    has_mask |= len(causal) < len(comparisons) or any(
        _name(node) == "ADD" and node.part("bDesc").get("isVirtual") == "false" for node in nodes
    )
    left_out = ["mask"] * has_mask + ["dropout of attention"] * ("RNG" in names)
    keys = attention_keys(q.shape, k, v, bool(causal))
    mode = Mode.BACKWARD if is_backward else Mode.FORWARD
    return LayerDraft("attention", keys, [mode], q.precision, Layout.NCHW, left_out)


def _transposed(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def _values(products: Sequence[Operation], k: Shape) -> Shape:
    """The shape of V in a backward pass. Besides QK', only dO V' gives a column for each key."""
    for product in products:
        a, b = product.part("aDesc"), product.part("bDesc")
        if a.get("isVirtual") == "false" and b.shape[-1] == k[-2]:
            return _transposed(b.shape)
    raise BadInput("the graph is cut short, or is no attention")


# A graph's layer is the first of these that it has.
_READERS: dict[str, Callable[[Operation], LayerDraft]] = {
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
    "MATMUL": _matmul,
    **dict.fromkeys(("NORM_FORWARD", "NORM_BACKWARD"), _norm),
    **dict.fromkeys(("RESAMPLE_FWD", "RESAMPLE_BWD"), _resample),
    "REDUCTION": lambda node: reduction(node["reduceOp"], node.part("xDesc"), node.part("yDesc")),
    "POINTWISE": _pointwise,
}
