"""A oneDNN primitive as one of our layers."""

import re
from collections.abc import Callable
from dataclasses import replace

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Shape
from layermark.core.values import parse_key, shorten, whole
from layermark.workloads.readers.draft import (
    NO_SUCH_LAYER,
    Keys,
    LayerDraft,
    attention_keys,
    broadcast_batches,
    eltwise_keys,
    instancenorm_keys,
    layernorm_keys,
    part_keys,
    product_keys,
    reduce_keys,
    softmax_keys,
    tensor_keys,
    window_keys,
)
from layermark.workloads.readers.model_keys import binary_keys
from layermark.workloads.readers.onednn_descriptor import Problem
from layermark.workloads.readers.onednn_eltwise import function_keys
from layermark.workloads.readers.onednn_options import (
    Options,
    axis_order,
    extras,
    int8_keys,
    layout_of,
    number,
    precision_of,
    source_types,
)
from layermark.workloads.readers.onednn_weights import has_stored_weights, stored_weights

POOL_MODES = {"max": "max", "avg_np": "avg_exclude_padding", "avg_p": "avg_include_padding"}
ELTWISE_MODES = {"add": "sum", "mul": "prod", "max": "max", "sub": "sub", "div": "div"}
RESIZE_MODES = {"nearest": "nearest", "linear": "bilinear"}
REDUCE_MODES: dict[tuple[str, float], str] = {  # by algorithm and p
    **{(name, 0): name for name in ("sum", "mean", "max", "min")},
    ("mul", 0): "prod",
    ("norm_lp_power_p_sum", 1): "abs_sum",
    ("norm_lp_power_p_sum", 2): "square_sum",
}
_MODES = {
    **dict.fromkeys(("fwd_b", "fwd_d"), Mode.FORWARD),
    **dict.fromkeys(("bwd_d", "bwd_dw"), Mode.BACKWARD_DATA),
    **dict.fromkeys(("bwd_w", "bwd_wb"), Mode.BACKWARD_WEIGHTS),
    "fwd_i": Mode.INFERENCE,
}
_ONLY_FORWARD = ("matmul", "binary", "sum", "reduction", "concat", "reorder")


def draft_of(driver: str, problem: Problem, options: Options) -> LayerDraft:
    if driver not in _READERS:
        raise Unsupported(NO_SUCH_LAYER)
    if "dir" in options and options["dir"] not in _MODES:
        raise BadInput(f"there is no direction {shorten(options['dir'])}")
    if batch := parse_key("--mb", options.get("mb", "0"), whole(0)):
        problem = problem.with_batch(batch)
    draft = _READERS[driver](problem, options)
    if driver in ("matmul", "ip") and has_stored_weights(options):
        rank = len(problem.shapes[-1]) if driver == "matmul" else 0
        draft = _with_one_matrix_of_weights(draft, options)
        stored, options = stored_weights(options, draft.keys, rank)
        draft = replace(draft, keys={**draft.keys, **stored})
    if (precision := precision_of(options)) is Precision.INT8:
        draft = _in_int8(draft, options)
    direction = "fwd_d" if driver in _ONLY_FORWARD else options.get("dir")
    modes = draft.modes or ([_MODES[direction]] if direction else [])
    keys, post_ops = dict(draft.keys), list(filter(None, options.get("post-ops", "").split("+")))
    # In a residual block, the activation comes after a sum.
    first = next((op for op in post_ops if not re.match(r"sum|(binary_)?add", op)), "")
    if driver in ("conv", "deconv") and (fused := _fused(first)):
        keys["fuse"] = fused
        post_ops.remove(first)
    left_out = [*draft.left_out, *(f"post-op {op.partition(':')[0][:40]}" for op in post_ops)]
    layout = draft.layout or _layout(options)
    return LayerDraft(draft.kind, keys, modes, precision, layout, left_out + extras(options))


def _with_one_matrix_of_weights(draft: LayerDraft, options: Options) -> LayerDraft:
    """A lone product with a quantised second operand is a fully connected layer."""
    keys = draft.keys
    if draft.kind == "matmul" and (keys["n"], keys["c"], keys["transpose_a"]) == (1, 1, False):
        keys = {"n": keys["h"], "c": keys["w"], "num_output": keys["num_output"]}
        left_out = [what for what in draft.left_out if what != "bias"]
        keys |= {"bias": _has_bias(options)}
        draft = LayerDraft("fully_connected", keys, layout=draft.layout, left_out=left_out)
    return draft


def _in_int8(draft: LayerDraft, options: Options) -> LayerDraft:
    draft = _with_one_matrix_of_weights(draft, options)
    if draft.kind not in ("convolution", "fully_connected"):
        raise Unsupported("Layermark has int8 only in convolution and fully connected")
    return replace(draft, keys={**draft.keys, **int8_keys(options)})


def _layout(options: Options) -> Layout | None:
    return layout_of(options.get("stag") or options.get("tag", ""))


def _algorithm(options: Options, default: str, prefix: str) -> str:
    return options.get("alg", default).removeprefix(f"{prefix}_")


def _axis(options: Options) -> int:
    return parse_key("axis", options.get("axis", "1"), whole(0))


def _fused(post_op: str) -> str | None:
    if re.fullmatch(r"(eltwise_)?relu(:0(\.0*)?){0,2}", post_op):
        return "relu"
    relu6 = r"(eltwise_)?(clip(_v2)?:0(\.0*)?|bounded_relu|brelu):6(\.0*)?"
    return "relu6" if re.fullmatch(relu6, post_op) else None


def _has_bias(options: Options) -> bool:
    return options.get("dir") in ("fwd_b", "bwd_wb") or options.get("bia-dt", "undef") != "undef"


def _only_shape(problem: Problem) -> Shape:
    if "ic" in problem.entries:  # as logs had it up to oneDNN 1.1
        names = ("mb", "ic", "id", "ih", "iw")
        return tuple(problem.number(name) for name in names if name in problem.entries)
    if len(problem.shapes) != 1:
        raise BadInput("expected one shape, such as 8x64x56x56")
    return problem.shapes[0]


def _convolution(problem: Problem, options: Options, is_transposed: bool = False) -> LayerDraft:
    keys = problem.input_keys() | problem.window_keys(is_transposed)
    keys |= {"num_output": problem.number("oc"), "groups": problem.number("g", 1)}
    keys |= {"bias": _has_bias(options)} | ({"conv_mode": "transpose"} if is_transposed else {})
    return LayerDraft("convolution", keys)


def _inner_product(problem: Problem, options: Options) -> LayerDraft:
    keys: Keys = {"num_output": problem.number("oc"), "bias": _has_bias(options)}
    return LayerDraft("fully_connected", problem.input_keys() | keys)


def _pooling(problem: Problem, options: Options) -> LayerDraft:
    keys = problem.input_keys() | problem.window_keys()
    if "dilation_w" in keys:
        raise Unsupported("Layermark's pooling has no dilation")
    word = _algorithm(options, "max", "pooling")
    return LayerDraft("pooling", keys | {"pool_mode": POOL_MODES.get(word, word)})


def _lrn(problem: Problem, options: Options) -> LayerDraft:
    given = {"ls": "5", "alpha": str(2**-13), "beta": "0.75", "k": "1", **problem.entries}
    keys: Keys = {"local_size": given["ls"], **{key: given[key] for key in ("alpha", "beta", "k")}}
    if "within" in options.get("alg", ""):
        keys["lrn_mode"] = "within_channel"
    return LayerDraft("lrn", problem.input_keys() | keys)


def _batchnorm(problem: Problem, options: Options) -> LayerDraft:
    """Whether statistics are computed is up to the flag G, and not to the direction."""
    flags, direction = options.get("flags", ""), options.get("dir", "")
    keys = problem.input_keys() | {"epsilon": problem.entries.get("eps", 1 / 16)}
    forward = [Mode.FORWARD] if direction.startswith("fwd") else []
    modes = [Mode.INFERENCE] if "g" in flags and not direction.startswith("bwd") else forward
    return LayerDraft(
        "batchnorm", keys, modes, left_out=["fused ReLU"] * bool({"r", "a"} & set(flags))
    )


def _layernorm(problem: Problem, options: Options) -> LayerDraft:
    shape, flags = _only_shape(problem), _computing_flags(options)
    if len(shape) > 2 and _layout(options) in (Layout.NHWC, Layout.NC1HWC0):
        raise Unsupported("Layermark's layernorm is over neighbours in memory")
    return LayerDraft("layernorm", layernorm_keys(shape, -1, is_rms="m" in flags))


def _groupnorm(problem: Problem, options: Options) -> LayerDraft:
    _computing_flags(options)
    keys = instancenorm_keys(problem.input_keys(), problem.number("g", 1))
    return LayerDraft("instancenorm", keys | {"epsilon": problem.entries.get("eps", 1 / 16)})


def _computing_flags(options: Options) -> str:
    if "g" in (flags := options.get("flags", "")):
        raise Unsupported("it is given its statistics, which Layermark's layer computes")
    return flags


def _eltwise(problem: Problem, options: Options) -> LayerDraft:
    word = re.sub(r"(_v2)?((_use)?_dst(_for_bwd)?)?$", "", _algorithm(options, "relu", "eltwise"))
    keys = function_keys(word, number(options, "alpha"), number(options, "beta"))
    return LayerDraft("activation", tensor_keys(_only_shape(problem)) | keys)


def _softmax(problem: Problem, options: Options) -> LayerDraft:
    shape, axis = _only_shape(problem), _axis(options)
    keys = softmax_keys(shape, axis)
    # Only in the plain order are the axes before it one batch.
    if axis > 1 and _layout(options) in (Layout.NHWC, Layout.NC1HWC0):
        if len(shape) - axis > 2:
            raise Unsupported("Layermark has no softmax over the depth")
        keys = tensor_keys(shape) | {"softmax_mode": ("height", "width")[axis - len(shape)]}
    return LayerDraft(
        "softmax", keys | ({"softmax_algo": "log"} if "log" in options.get("alg", "") else {})
    )


def _two_shapes(problem: Problem, example: str) -> tuple[Shape, Shape]:
    if len(problem.shapes) < 2:
        raise BadInput(f"expected two shapes, such as {example}")
    return problem.shapes[0], problem.shapes[1]


def _matmul(problem: Problem, options: Options) -> LayerDraft:
    left, right = _two_shapes(problem, "8x64:64x16")
    switches, left_out = [], ["bias"] * _has_bias(options)
    for option, shape in (("stag", left), ("wtag", right)):
        is_transposed, is_plain = _matrix_order(options.get(option, "abx"), shape)
        switches.append(is_transposed)
        left_out += [] if is_plain else [f"order of axes {options[option][:40]}"]
    result = (*map(max, left[:-2], right[:-2]), *left[-2:-1], right[-1])
    if _matrix_order(options.get("dtag", "abx"), result) != (False, True):
        left_out.append(f"order of axes {options['dtag'][:40]}")
    left, right, shared = broadcast_batches(left, right, switches[0])
    keys = product_keys(left, right, *switches)
    return LayerDraft("matmul", keys, layout=Layout.NCHW, left_out=left_out + shared)


def _matrix_order(tag: str, shape: Shape) -> tuple[bool, bool]:
    """Whether the matrices are stored transposed, and whether that is all that the tag changes."""
    plain, order = axis_order("x", len(shape)), axis_order(tag, len(shape))
    if tag in ("any", "undef", "abx") or len(shape) < 2:
        return False, True
    if sorted(order) != sorted(plain):
        return False, False
    is_transposed = order.index(plain[-2]) > order.index(plain[-1])
    ours = plain[:-2] + plain[:-3:-1] if is_transposed else plain
    moving = {axis for axis, size in zip(plain, shape, strict=False) if size > 1}
    return is_transposed, [a for a in order if a in moving] == [a for a in ours if a in moving]


def _attention(problem: Problem, options: Options) -> LayerDraft:
    if len(problem.shapes) != 3 or {len(shape) for shape in problem.shapes} != {4}:
        raise BadInput("expected the shapes of Q, K and V, such as 1x8x32x64:1x8x64x32:1x8x32x64")
    (q, k, v), mask = problem.shapes, options.get("mask", "none")
    keys = attention_keys(q, (*k[:2], k[3], k[2]), v, mask.startswith("causal"))
    if mask == "causal_bottom_right" and q[2] != k[3]:
        keys["causal"] = "bottom_right"
    left_out = ["mask"] * (mask != "none" and not mask.startswith("causal"))
    return LayerDraft("attention", keys, layout=Layout.NCHW, left_out=left_out)


def _binary(problem: Problem, options: Options) -> LayerDraft:
    if (word := _algorithm(options, "add", "binary")) not in ELTWISE_MODES:
        raise Unsupported(f"Layermark has no eltwise_mode {shorten(word)}")
    first, second = _two_shapes(problem, "8x64:8x64")
    second += (1,) * (len(first) - len(second))
    return LayerDraft("eltwise", binary_keys(ELTWISE_MODES[word], first, second))


def _sum(problem: Problem, options: Options) -> LayerDraft:
    count = parse_key("num", options.get("num", "0"), whole(0, 1024))  # of a log up to 1.1
    count = count or len(source_types(options)) or 2
    return LayerDraft("eltwise", eltwise_keys("sum", [_only_shape(problem)] * count))


def _reduction(problem: Problem, options: Options) -> LayerDraft:
    word, (x, y) = _algorithm(options, "sum", "reduction"), _two_shapes(problem, "8x64:8x1")
    power = number(options, "p", 1) if "norm" in word else 0
    if (mode := REDUCE_MODES.get((word, power))) is None:
        raise Unsupported(f"Layermark has no reduce_mode {shorten(word)} with p {power:g}")
    if len(x) != len(y) or any(new not in (1, old) for old, new in zip(x, y, strict=True)):
        raise BadInput(f"{y} is no reduction of {x}")
    return LayerDraft(
        "reduce", reduce_keys(mode, x, (at for at in range(len(x)) if x[at] != y[at]))
    )


def _concat(problem: Problem, options: Options) -> LayerDraft:
    first, _ = _two_shapes(problem, "8x64:8x32")
    return LayerDraft("concat", tensor_keys(first) | part_keys(problem.shapes, _axis(options)))


def _resampling(problem: Problem, options: Options) -> LayerDraft:
    word = _algorithm(options, "nearest", "resampling")
    keys = problem.input_keys() | {"resize_mode": RESIZE_MODES.get(word, word)}
    sizes = [problem.number(f"o{axis}") for axis in problem.axes]
    return LayerDraft("resize", keys | window_keys(output_size=sizes))


def _reorder(problem: Problem, options: Options) -> LayerDraft:
    source, result = (layout_of(options.get(tag, "abx")) for tag in ("stag", "dtag"))
    if options.get("ddt", "f32") not in (source_types(options) or ["f32"]):
        raise Unsupported("it converts a type")
    if Layout.ANY in (source, result):
        raise Unsupported("it converts a layout that Layermark has no name for")
    keys = {"from_layout": "same" if source is result else source}
    return LayerDraft("bypass", tensor_keys(_only_shape(problem)) | keys, layout=result)


_READERS: dict[str, Callable[[Problem, Options], LayerDraft]] = {
    "conv": _convolution,
    "deconv": lambda problem, options: _convolution(problem, options, is_transposed=True),
    "ip": _inner_product,
    "pool": _pooling,
    "lrn": _lrn,
    "bnorm": _batchnorm,
    "eltwise": _eltwise,
    "softmax": _softmax,
    "matmul": _matmul,
    "sdpa": _attention,
    "lnorm": _layernorm,
    "gnorm": _groupnorm,
    "binary": _binary,
    "sum": _sum,
    "reduction": _reduction,
    "concat": _concat,
    "resampling": _resampling,
    "reorder": _reorder,
}
DRIVERS = tuple(_READERS)
