"""From typed keys to a layer, its costs and its id."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.layers import examples, parse_layer

IMAGE = "n=2 c=4 h=8 w=8"
VOLUME = "n=2 c=4 d=6 h=8 w=8"
STEM = "convolution n=8 c=3 h=224 w=224 num_output=64 kernel_size=7 stride=2 pad=3"


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_a_layer_parses_back_from_its_text(layer):
    assert parse_layer(str(layer)) == layer


# Users join results on these. They must never change.
PINNED = {
    "convolution n=8 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1":
        "convolution-8x64x56x56-backward_data-f16-nhwc-c763d094",
    "pooling n=2 c=3 h=10 w=8 kernel_size=3 stride=2 pad_mode=ceil":
        "pooling-2x3x10x8-backward_data-f16-nhwc-986ffac4",
    "lrn n=2 c=7 h=4 w=3 alpha=1e-5 k=2":
        "lrn-2x7x4x3-backward_data-f16-nhwc-bcc3e408",
    "activation n=2 c=5 activation_mode=clipped_relu coef=0.3":
        "activation-2x5x1x1-backward_data-f16-nhwc-b44b9542",
    "fully_connected n=3 c=4 num_output=10 bias=true":
        "fully_connected-3x4x1x1-backward_data-f16-nhwc-e305d9bb",
    "softmax n=8 c=1000":
        "softmax-8x1000x1x1-backward_data-f16-nhwc-771c3b6c",
    "batchnorm n=4 c=6 h=3 w=3 save_intermediates=false":
        "batchnorm-4x6x3x3-backward_data-f16-nhwc-2e255c05",
    "dropout n=2 c=3 dropout_probability=0.25 random_seed=7":
        "dropout-2x3x1x1-backward_data-f16-nhwc-a5a9efaf",
    "bypass n=2 c=5 h=7 w=3":
        "bypass-2x5x7x3-backward_data-f16-nhwc-41da7084",
}  # fmt: skip


@pytest.mark.parametrize("text", PINNED)
def test_case_ids_are_pinned(text):
    case = Case(parse_layer(text), Mode.BACKWARD_DATA, Precision.F16, Layout.NHWC)
    assert case.id == PINNED[text]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("convolution num_output=4 kernel_size=3", "Convolution KERNEL_SIZE = 3 num_output=4.0"),
        ("convolution num_output=4 kernel_size=3 pad=1", "convolution num_output=4 kernel_size=3"
         " pad_mode=same groups=1 bias=no conv_mode=Cross-Correlation"),
        ("pooling kernel_size=2", "pooling kernel_size_h=2 kernel_size_w=2 stride=2 pad_mode=ceil"),
        ("pooling kernel_size=3 pad_w=1", "pooling pad_h=0 pad=1 kernel_size=3"),
        ("pooling kernel_size=2 pool_mode=avg",
         "pooling kernel_size=2 pool_mode=avg_exclude_padding"),
        ("activation", "activation activation_mode=relu coef=3"),
        ("lrn", "LRN alpha=0.0001 k=1 local_size=5"),
        ("pooling kernel_size=2", "pooling kernel_size=2 kernel_size_d=1 stride_d=1 pad_d=0"),
        ("convolution num_output=4 kernel_size=3 pad=1", "convolution num_output=4 kernel_size=3"
         " pad=1 pad_d_end=0 dilation_d=1 output_pad_d=0"),
        ("pooling d=6 kernel_size=3 stride=1 pad=1",
         "pooling d=6 kernel_size=3 stride=1 pad_mode=same"),
        ("pooling kernel_size=8", "pooling global_pooling=true stride=1 pad=0 pad_mode=same"),
        ("resize", "resize output_size=16"),
        ("resize scale_factor=3 output_size_h=4", "resize output_size_h=4 output_size_w=24"),
        ("split num_parts=3", "split sizes=2+1+1 num_parts=3"),
        ("concat axis=n", "concat axis=n sizes=2+2"),
        ("reduce", "reduce axes=WHCN"),
        ("pad pad=1 pad_mode=edge", "pad pad=1 pad_mode=replicate pad_value=3"),
        ("attention", "attention kv_length=8 kv_heads=4"),
    ],
)  # fmt: skip
def test_two_spellings_of_a_layer_are_one_case(one, other):
    first, second = (Case(parse_layer(f"{text} {IMAGE}"), Mode.FORWARD) for text in (one, other))
    assert (first, first.id) == (second, second.id)


@pytest.mark.parametrize(
    ("text", "output"),
    [
        (STEM, (8, 64, 112, 112)),
        ("convolution n=4 c=1 h=161 w=700 num_output=32 kernel_size_h=5 kernel_size_w=20 stride=2",
         (4, 32, 79, 341)),
        ("convolution n=8 c=2048 h=7 w=7 num_output=512 kernel_size=1 pad=3 stride=2",
         (8, 512, 7, 7)),
        (f"convolution {IMAGE} num_output=2 kernel_size=3 stride=2 conv_mode=transpose",
         (2, 2, 17, 17)),
        (f"pooling {IMAGE} kernel_size=3", (2, 4, 2, 2)),
        (f"pooling {IMAGE} kernel_size=3 pad_mode=ceil", (2, 4, 3, 3)),
        ("fully_connected n=1e3 c=5 num_output=7", (1000, 7, 1, 1)),
        (f"convolution {VOLUME} num_output=2 kernel_size=3 stride=2 pad=1", (2, 2, 3, 4, 4)),
        (f"convolution {VOLUME} num_output=2 kernel_size=2 dilation=3", (2, 2, 3, 5, 5)),
        (f"convolution {VOLUME} num_output=2 kernel_size=3 stride=2 output_pad=1"
         " conv_mode=transpose", (2, 2, 14, 18, 18)),
        (f"pooling {VOLUME} kernel_size=4 pad_mode=ceil", (2, 4, 2, 2, 2)),
        (f"pooling {VOLUME} kernel_size=2 kernel_size_d=1", (2, 4, 6, 4, 4)),
        (f"fully_connected {VOLUME} num_output=7", (2, 7, 1, 1, 1)),
        ("softmax n=2 c=3 d=1", (2, 3, 1, 1, 1)),
        (f"network bypass {VOLUME} | pooling kernel_size=2 | activation", (2, 4, 3, 4, 4)),
        ("matmul n=2 h=3 w=4 num_output=5", (2, 1, 3, 5)),
        ("matmul n=2 c=6 h=3 w=4 num_output=5 transpose_a=true", (2, 6, 4, 5)),
    ],
)  # fmt: skip
def test_output_shapes(text, output):
    assert parse_layer(text).output_shape == output


@pytest.mark.parametrize(
    "keys",
    [
        "kernel_size=1",
        "kernel_size=3 stride=2 pad=1 pad_end=0",
        "kernel_size_d=1 kernel_size_h=3 kernel_size_w=3 pad_h=1 pad_w=1",
        "kernel_size=3 pad_d=1 pad_d_end=2",
    ],
)
def test_in_3d_a_shorthand_is_written_only_if_depth_agrees(keys):
    assert str(parse_layer(f"pooling {keys} {VOLUME}")) == f"pooling {VOLUME} {keys}"


@pytest.mark.parametrize(("switch", "stored"), [("false", (4, 5)), ("true", (5, 4))])
def test_every_pass_of_a_matmul_costs_the_same(switch, stored):
    layer = parse_layer(f"matmul n=2 c=6 h=3 w=4 num_output=5 transpose_b={switch}")
    assert layer.inputs(Mode.FORWARD)["w"].shape == (2, 6, *stored)
    costs = {(Case(layer, mode).flops, Case(layer, mode).least_bytes) for mode in layer.modes}
    assert costs == {(2 * 12 * 3 * 4 * 5, 4 * 12 * (3 * 4 + 4 * 5 + 3 * 5))}


@pytest.mark.parametrize("mode", [mode for mode in Mode if mode is not Mode.BACKWARD])
def test_every_pass_of_a_convolution_costs_two_flops_a_multiply_add(mode):
    case = Case(parse_layer(STEM), mode, Precision.F16)
    assert case.flops == 2 * (8 * 64 * 112 * 112) * (3 * 7 * 7)
    assert case.least_bytes == 2 * (8 * 3 * 224 * 224 + 64 * 3 * 7 * 7 + 8 * 64 * 112 * 112)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"convolutoin {IMAGE}", "did you mean 'convolution'"),
        (f"relu {IMAGE}", "choose from activation"),
        (f"convolution {IMAGE} kernel_size=3", "needs num_output"),
        (f"convolution {IMAGE} num_output=4 kernel=3", "did you mean 'kernel_size'"),
        (f"convolution {IMAGE} num_output=4 kernel_size=9", "spans 9 along h"),
        (f"convolution {IMAGE} num_output=4 kernel_size=3 groups=3", "does not divide c=4"),
        (f"convolution {IMAGE} num_output=4 kernel_size=3 output_pad=1", "conv_mode=transpose"),
        (f"pooling {IMAGE} kernel_size=2 pad=2", "less than its kernel_size"),
        (f"pooling {IMAGE} kernel_size=3 pad=1 pad_mode=same", "leave pad out"),
        (f"pooling {IMAGE}", "needs kernel_size$"),
        (f"pooling {VOLUME}", "needs kernel_size$"),
        (f"pooling {VOLUME} kernel_size_h=2 kernel_size_w=2", "needs kernel_size_d$"),
        (f"pooling {VOLUME} kernel_size=7", "spans 7 along d"),
        (f"pooling {IMAGE} kernel_size=2 kernel_size_d=2", "kernel_size_d=2 needs d"),
        (f"convolution {IMAGE} num_output=4 kernel_size=3 pad_d_end=1", "pad_d_end=1 needs d"),
        (f"network bypass {IMAGE} | bypass d=1", "layer 1 gives it"),
        (f"matmul {VOLUME} num_output=2", "takes no d"),
        ("matmul n=1 c=64", "needs h, w, num_output"),
        (f"lrn {IMAGE} beta=0,75", "decimal mark is a point"),
        (f"lrn {IMAGE} alpha=nan", "must be from 0"),
        (f"dropout {IMAGE} dropout_probability=1", "must be from 0 to 0.999"),
        ("softmax n=1.000 c=3", "not a whole number"),
        ("softmax n=0 c=3", "at least 1"),
        ("softmax n=2 c=3 h=4", "needs w"),
        ("softmax n=2 c=3 C=4", "given twice"),
        ("softmax n=1e9 c=1e9", "past the limit"),
        (f"attention {IMAGE} kv_heads=3", "kv_heads=3 does not divide heads=4"),
        (f"attention {IMAGE} kv_heads=8", "kv_heads=8 does not divide heads=4"),
        (f"attention {VOLUME}", "takes no d"),
        ("attention n=8 c=8 h=1 w=64 kv_length=2e9", "past the limit"),
        ("attention n=1 h=2e9 w=64", "past the limit"),
        (f"concat {IMAGE} axis=d", "axis=d needs d"),
        (f"concat {IMAGE} axis=1", "choose from n, c, d, h, w"),
        (f"concat {IMAGE} sizes=3+4", "begin with the first input's, c=4"),
        (f"concat {IMAGE} sizes=4", "2 to 64 parts"),
        (f"concat {IMAGE} sizes=4{'+1' * 64}", "2 to 64 parts"),
        (f"concat {IMAGE} sizes=4+0", "at least 1"),
        (f"concat {IMAGE} sizes=4+1+1 num_parts=2", "leave num_parts out"),
        ("concat n=1e4 c=1 sizes=1+2e9", "past the limit"),
        (f"split {IMAGE} sizes=1+2", "does not add up to c=4"),
        (f"split {IMAGE} axis=n num_parts=3", "n=2 cannot be split into 3"),
        (f"eltwise {IMAGE} num_inputs=1", "at least 2"),
        (f"eltwise {IMAGE} num_inputs=1e6", "at most 64"),
        (f"reduce {IMAGE} axes=dh", "axes=dh needs d"),
        (f"reduce {IMAGE} axes=2,3", "letters of ncdhw"),
        (f"pad {IMAGE} pad_w_end=8 pad_mode=reflect", "pad w=8 by at most 7"),
        (f"pad {IMAGE} pad=9 pad_mode=symmetric", "pad h=8 by at most 8"),
        (f"pad {IMAGE} pad=1e9", "past the limit"),
        (f"resize {IMAGE} scale_factor=0.1", "leaves no output along h"),
        (f"resize {IMAGE} scale_factor=3 output_size=5", "leave scale_factor out"),
        (f"resize {IMAGE} output_size_d=2", "output_size_d=2 needs d"),
        ("resize n=1 c=1 h=2e9 w=1", "output_size_h: must be at most"),
        (f"pooling {IMAGE} global_pooling=true kernel_size=2", "leave kernel_size out"),
        (f"pooling {IMAGE} global_pooling=true pad_w_end=1", "leave pad out"),
        (f"activation {IMAGE} activation_mode=pow coef=9", "at most 8"),
        (f"layernorm {IMAGE} epsilon=-1", "must be from 0"),
        ("instancenorm n=2 c=4", "needs h, w"),
        (f"bypass {IMAGE} from_layout=any", "choose from same, nchw"),
    ],
)
def test_nonsense_is_refused_with_its_cause(text, words):
    with pytest.raises(BadInput, match=words):
        parse_layer(text)


@given(st.sampled_from(examples()), st.data())
def test_any_keys_give_a_layer_that_parses_back_or_a_refusal(base, data):
    keys = st.sampled_from(list(base.spellings()))
    words = st.sampled_from(
        ["ceil", "same", "transpose", "avg_include_padding", "log", "0.5", "d", "2+3", "2e9"]
    )
    changes = data.draw(st.dictionaries(keys, st.integers(-1, 9).map(str) | words | st.text()))
    try:
        layer = base.from_keys(base.settings() | changes)
    except BadInput:
        return
    assert parse_layer(str(layer)) == layer
    assert min(layer.output_shape) >= 1


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_another_batch_size_gives_the_layer_that_typing_it_would(layer):
    def outcome(make):
        try:
            return make()
        except BadInput as error:
            return str(error)

    for n in (1, 6, 2**31 - 1):
        typed = outcome(lambda n=n: layer.from_keys(layer.settings() | {"n": str(n)}))
        assert outcome(lambda n=n: layer.with_batch(n)) == typed
