import math
import re
import shlex

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from layermark.config.matrix import Entry
from layermark.core.axes import Layout, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.layers import examples, parse_layer
from layermark.pipeline.export import FORMATS, exported
from layermark.workloads.source_layer import SourceLayer

CONVOLUTION = "convolution n=2 c=4 h=9 w=7 num_output=6 kernel_size_h=3 kernel_size_w=2 stride_h=2"


def export(layer, to, mode="forward", precision="f32", layout="nchw", **item):
    layer = parse_layer(layer) if isinstance(layer, str) else layer
    axes = {"modes": (mode,), "precisions": (precision,), "layouts": (layout,)}
    return exported([Entry([SourceLayer(item.pop("name", "x"), layer, **item)], axes)], to)


@st.composite
def cases(draw):
    base = draw(st.sampled_from(examples()))
    sizes = [key for key in base.parsers() if type(getattr(base, key)) is int]
    changes = draw(st.dictionaries(st.sampled_from(sizes), st.integers(1, 6).map(str), max_size=3))
    try:
        layer = base.from_keys(base.settings() | changes)
    except BadInput:
        assume(False)
    usually = [
        st.just(usual) | st.sampled_from(type(usual)) for usual in (Precision.F32, Layout.NCHW)
    ]
    return Case(layer, draw(st.sampled_from(layer.modes)), *map(draw, usually))


def statistics(layer):
    """Which elements of a row-major tensor belong together."""
    axes = layer.summed_axes if layer.kind == "softmax" else layer.normalised_axes
    places = np.arange(math.prod(layer.input_shape)).reshape(layer.input_shape)
    return np.broadcast_to(places.min(axes, keepdims=True), places.shape).ravel().tolist()


@pytest.mark.parametrize("to", FORMATS)
@settings(max_examples=300)
@given(case=cases())
def test_what_is_exported_reads_back_as_the_same_case_or_the_loss_is_named(read, to, case):
    result = export(case.layer, to, case.mode, case.precision, case.layout)
    said = " ".join(result.losses)
    if not result.written:
        assert "left out" in said
        return
    (item,) = read("\n".join(result.lines)).items
    assert item.layer.flops(case.mode) == case.flops
    differing = dict(set(item.layer.settings().items()) ^ set(case.layer.settings().items()))
    if case.layer.kind in ("layernorm", "softmax") and differing.keys() & set("ncdhw"):
        assert statistics(item.layer) == statistics(case.layer)
        differing = differing.keys() - {*"ncdhw", "softmax_mode"}
    if case.weight_formats and item.layer.kind == "fully_connected":  # one product, on flat rows
        assert item.layer.weights_shape[:2] == (case.layer.num_output, *case.layer.inner_sizes)
        differing = set(differing) - {*"ncdhw", "transpose_b"}
    assert all(key.split("_")[0] in said for key in differing)
    assert (item.precision == "int8", item.layout == "nc1hwc0") == (
        case.precision == "int8",
        case.layout == "nc1hwc0",
    )
    assert case.mode in (item.modes or item.layer.modes[1:]) or "mode=" in said
    assert (item.precision or "f32") == case.precision or "precision=" in said
    assert (item.layout or "nchw") == case.layout or "layout=" in said


NONE_HAS = "attention cross_entropy split ^pad ^cast ^gather ^transpose =(sin|cos)$ broadcast"
NONE_HAS += " ^embedding ^rope ^gated ^moe"
LACKING = {
    "dnnmark": "d groups dilation bias fuse _end transpose clipped_relu save_ matmul pooling "
    "activation_mode=(?!sigmoid|tanh$|soft_relu) from_layout concat eltwise instancenorm layernorm "
    "reduce resize height width weights=",
    "miopen": "d fuse _end pad_mode =convolution epsilon dropout fully_connected matmul bypass "
    "=(selu|threshold|relu1|hard|softsign|gelu|silu|square|exp|log$|linear|l2|logsumexp) "
    "=(rsqrt|sub|div) num_inputs resize height width",
    "benchdnn": "pad_mode =convolution _factor save_ per_act =instance fast dropout num_inputs "
    "=(selu|threshold|softsign|l2|logsumexp) layernorm.*epsilon from_layout=nchw",
}


@pytest.mark.parametrize("to", LACKING)
def test_nothing_is_lost_of_a_layer_that_the_format_has(to):
    words = (r"\bd=" if word == "d" else word for word in f"{NONE_HAS} {LACKING[to]}".split())
    pattern = re.compile("|".join(words))
    within = [layer for layer in examples() if not pattern.search(str(layer))]
    assert len(within) >= 20
    assert [(str(layer), *loss) for layer in within if (loss := export(layer, to).losses)] == []


def test_the_commands_are_the_vendors():
    axes = ("backward_weights", "bf16", "nhwc")
    assert export(f"{CONVOLUTION} dilation_w=2", "miopen", *axes).lines == [
        "MIOpenDriver convbfp16 -n 2 -c 4 -H 9 -W 7 -k 6 -y 3 -x 2 -p 0 -q 0 -u 2 -v 1 -l 1 -j 2"
        " -g 1 --in_layout NHWC --fil_layout NHWC --out_layout NHWC -m conv -F 4 -t 1"
    ]
    assert export(f"{CONVOLUTION} dilation_w=2 bias=true", "benchdnn", *axes, count=3).lines == [
        "benchdnn --conv --mode=P --dir=BWD_WB --dt=bf16 --stag=axb --dtag=axb"
        " 'mb2ic4ih9iw7_oc6_oh4kh3sh2ph0_ow5kw2sw1pw0dw1_nx*3'"
    ]


@pytest.mark.parametrize(
    ("keys", "to", "words", "written"),
    [
        (f"{CONVOLUTION} bias=true", "dnnmark", "cannot express bias=true", 1),
        (f"{CONVOLUTION} groups=2", "dnnmark", "groups=2", 0),
        (f"{CONVOLUTION} d=3 kernel_size_d=1", "dnnmark", "d=3", 0),
        ("pooling n=1 c=1 h=8 w=8 kernel_size=3 stride=2", "dnnmark", "pad_end=0", 0),
        ("pooling n=1 c=1 h=8 w=8 kernel_size=3 stride=2 pad_mode=ceil", "miopen", "pad_end=1", 0),
        (f"{CONVOLUTION} fuse=relu", "miopen", "fuse=relu", 0),
        ("dropout n=1 c=9", "benchdnn", "no dropout", 0),
        ("activation n=1 c=9 activation_mode=gelu", "dnnmark", "activation_mode=gelu", 0),
        ("activation n=1 c=9 activation_mode=selu", "benchdnn", "activation_mode=selu", 0),
        ("softmax n=1 c=2 h=3 w=4 softmax_mode=width", "dnnmark", "softmax_mode=width", 0),
        ("softmax n=1 c=2 h=3 w=4 softmax_mode=width", "miopen", "softmax_mode=", 0),
        ("pooling n=1 c=1 h=4 w=4 kernel_size=2 pool_mode=l2", "dnnmark", "pool_mode=l2", 0),
        ("bypass n=1 c=2 h=3 w=4 from_layout=nhwc", "miopen", "from_layout=nhwc", 0),
        ("eltwise n=1 c=9 num_inputs=3", "miopen", "num_inputs=3", 0),
    ],
)
def test_a_layer_is_left_out_where_the_other_tool_would_do_other_work(keys, to, words, written):
    result = export(keys, to)
    assert (result.written, [words in loss for loss in result.losses]) == (written, [True])


@pytest.mark.parametrize(
    ("to", "kept"), [("dnnmark", "none"), ("miopen", "requantize=false"), ("benchdnn", "")]
)
def test_int8_is_kept_whole_or_left_out(to, kept):
    for keys in ("requantize=false", "zero_points=both scale_mode=per_channel", "fuse=relu"):
        result = export(f"{CONVOLUTION} {keys}", to, precision="int8")
        assert (result.written, len(result.losses)) == ((1, 0) if kept in keys else (0, 1))
    assert not export(CONVOLUTION, to, "backward_data", "int8").written


@pytest.mark.parametrize("to", FORMATS)
def test_a_name_stays_text(to):
    lines = export(f"{CONVOLUTION} conv_mode=convolution", to, name="a b\n[x] $(rm) 'c").lines
    assert not any(set(word) & set(" $'") for line in lines for word in shlex.split(line, True))
    assert not any(line.startswith("[x]") for line in lines)
