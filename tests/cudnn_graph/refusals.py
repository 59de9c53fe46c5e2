"""The layers that the backend is held to, on the double and on hardware alike."""

from layermark.layers import examples, parse_layer

KINDS = (
    *("activation", "attention", "bypass", "cast", "convolution", "eltwise", "fully_connected"),
    *("gated_activation", "instancenorm", "layernorm", "matmul"),
)
_ONE_CHANNEL = (
    "activation n=3 c=1 h=4 w=5",
    "convolution n=2 c=8 h=5 w=6 num_output=1 kernel_size=3 stride=2 conv_mode=transpose bias=true",
)
LAYERS = (*examples(), *map(parse_layer, _ONE_CHANNEL))


def cudnn_graph_refusal(case):
    layer, is_single = case.layer, case.precision in ("f32", "tf32")
    layouts = {case.layout_of(spec) for spec in (case.inputs | case.outputs).values()}
    function = getattr(layer, "activation_mode", "")
    reasons = {
        "no kernel for int4 weights": "int4" in case.weight_formats,
        f"has no {layer.kind}": layer.kind not in KINDS,
        "has no int8": case.precision == "int8",
        "has no nc1hwc0": "nc1hwc0" in layouts,
        "one scale for each output": getattr(layer, "group_size", None),
        "that keeps to f32": case.weight_formats and case.precision == "f32",
        f"has no {function}": function in ("sin", "cos"),
        "approximate tanh": is_single and "tanh" in function,
        "no engine for matmul that keeps to f32": (layer.kind, case.precision) == ("matmul", "f32"),
        "is for f16 and bf16": layer.kind == "attention" and is_single,
        "multiple of 8": layer.kind == "attention" and layer.w % 8,
        "only between floating-point": layer.kind == "cast" and layer.has_integers,
        "no gradient of a broadcast": getattr(layer, "broadcasts", False) and case.mode.is_backward,
        "only one operand": layer.kind == "eltwise" and min(map(layer.repeats, layer.operands)) > 1,
        "converts no layouts": _converts(case),
    }
    return next(filter(reasons.get, reasons), None)


def _converts(case):
    chosen = "nchw" if case.precision == "f32" else "nhwc"
    target = chosen if case.layout == "any" else case.layout
    return getattr(case.layer, "from_layout", "same") not in ("same", target)
