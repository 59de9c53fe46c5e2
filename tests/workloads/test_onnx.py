import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import numpy_helper, parser

from layermark.config.keys import load_config
from layermark.core.errors import BadInput
from layermark.layers import parse_layer
from layermark.pipeline.direct import BenchRequest
from tests.workloads.reading import assert_read_or_refused


def model(text, opset=17, dtype=np.float32, **weights):
    """Its weights are in a file that does not exist."""
    parsed = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> {text}')
    for name, shape in weights.items():
        tensor = numpy_helper.from_array(np.zeros(shape, dtype), name)
        onnx.external_data_helper.set_external_data(tensor, "absent.data")
        tensor.ClearField("raw_data")
        parsed.graph.initializer.append(tensor)
    return parsed.SerializeToString()


CNN = model(
    """net (float[N, 4, 12, 10] x) => (float[N, 5] y) <float lo = {0}, float hi = {6}> {
        [stem] a = Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[0, 1, 1, 2]>(x, w, b)
        c = Clip(a, lo, hi)
        d = Add(c, a)
        e = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(d)
        f = GlobalAveragePool(e)
        g = Flatten(f)
        shared = Identity(v)
        y = Gemm<transB = 1>(g, shared, u)
    }""",
    w=(6, 2, 3, 3), b=(6,), v=(5, 6), u=(5,),
)  # fmt: skip
ATTENTION = model(
    """net (float[batch, Tokens, 16] x) => (float[?, ?, ?, ?] y)
    <int64[2] heads = {2, 8}, int64[1] two = {2}> {
        q = MatMul(x, w)
        sizes = Shape<end = 2>(q)
        ones = ConstantOfShape<value = int64[1] {1}>(two)
        same = Mul(sizes, ones)
        split = Concat<axis = 0>(same, heads)
        r = Reshape(q, split)
        a = Transpose<perm = [0, 2, 1, 3]>(r)
        b = Transpose<perm = [0, 2, 3, 1]>(r)
        scores = MatMul(a, b)
        y = Softmax(scores)
    }""",
    w=(16, 16),
)


def layers(workload):
    return [item.layer for item in workload.items]


def test_a_model_without_its_weights_gives_its_layers_and_names_the_rest(read):
    workload = read(CNN)
    assert layers(workload) == [
        parse_layer(f"{text} n=1")
        for text in (
            "convolution c=4 h=12 w=10 num_output=6 kernel_size=3 groups=2 bias=true stride_h=2"
            " dilation_w=2 pad_h_end=1 pad_w=1 pad_w_end=2",
            "activation c=6 h=6 w=9 activation_mode=clipped_relu",
            "eltwise c=6 h=6 w=9",
            "pooling c=6 h=6 w=9 kernel_size=3 stride=2 pad_mode=ceil",
            "pooling c=6 h=3 w=4 kernel_size_h=3 kernel_size_w=4 pool_mode=avg",
            "fully_connected c=6 num_output=5 bias=true",
        )
    ]
    assert [item.previous for item in workload.items] == [None, 0, 1, 2, 3, 4]
    assert workload.items[0].name == "stem"
    assert [each.what for each in workload.skipped] == ["Flatten", "Identity"]
    assert workload.is_complete, "neither does any work"


def batches(workload, **keys):
    flags = {"backend": ["numpy"], "mode": ["forward"], "batch_size": ["3"]}
    return [run.case.layer.n for run in BenchRequest([workload.origin], flags, **keys).matrix()]


def test_shapes_that_a_model_computes_are_followed_and_each_layer_keeps_its_share_of_a_batch(read):
    workload = read(ATTENTION, tokens=7)
    assert list(map(str, layers(workload))) == [
        "fully_connected n=7 c=16 h=1 w=1 num_output=16",
        "transpose n=1 c=7 h=2 w=8 order=nhcw",
        "transpose n=1 c=7 h=2 w=8 order=nhwc",
        "matmul n=1 c=2 h=7 w=8 num_output=7",
        "softmax n=14 c=7 h=1 w=1",
    ]
    assert batches(workload, dims={"tokens": 7}) == [21, 3, 3, 3, 42]
    assert batches(workload, dims={"tokens": 7, "batch": 2}) == [21, 3, 3, 3, 42]
    with pytest.raises(BadInput, match="cannot be composed"):
        batches(workload, dims={"tokens": 7}, run_mode="composed")


def test_a_symbolic_dimension_is_asked_for_by_name(read):
    with pytest.raises(BadInput, match="add --dim tokens=SIZE"):
        read(ATTENTION)


def test_a_config_sweeps_a_dimension(tmp_path):
    (tmp_path / "net.onnx").write_bytes(ATTENTION)
    (path := tmp_path / "config.yaml").write_text(
        "layers: [{file: net.onnx, dims: {Tokens: [4, 9]}}]"
    )
    entries = load_config([], {}, path).entries
    items = [item for entry in entries for item in entry.items]
    assert [entry.workload for entry in entries] == ["net tokens=4", "net tokens=9"]
    assert [item.layer.h for item in items if item.layer.kind == "matmul"] == [4, 9]
    assert not any(item.states_batch for item in items)


def test_half_precision_is_stated_and_a_fixed_batch_stands(read):
    text = "net (float16[8, 4, 9] x) => (float16[8, 2, 7] y) {y = Conv(x, w)}"
    (item,) = read(model(text, dtype=np.float16, w=(2, 4, 3))).items
    assert (item.precision, item.states_batch) == ("f16", True)
    assert (item.layer.input_shape, item.layer.window) == ((8, 4, 1, 9), (1, 3))


def test_functions_are_opened_and_declared_shapes_bridge_an_unknown_node(read):
    text = """net (float[N, 3, 4, 4] x) => (float[?, ?] y) <float[N, 8] a> {
        a = my.Unknown(x)
        b = my.Block(a)
        c = my.Unknown(b)
        y = Relu(c)
    }
    <domain: "my", opset_import: ["": 17]> Block (p) => (q) {q = Tanh(p)}"""
    workload = read(model(text))
    assert layers(workload) == [parse_layer("activation n=1 c=8 activation_mode=tanh")]
    assert "cannot be inferred" in workload.skipped[-1].reason


def test_a_symbolic_batch_is_followed_to_any_axis(read):
    text = "net (float[N, 3] x) => (float[N, 3] y) {a = Transpose(x) \n y = Softmax(a)}"
    assert read(model(text)).items[1].at_batch(5) == parse_layer("softmax n=3 c=5")


def test_a_layer_that_does_not_follow_the_batch_is_pointed_out(read, caplog):
    text = """net (float[N, 6] x) => (float[?, ?] y) <int64[2] to = {1, %d}> {
        a = Reshape(x, to) \n [head] y = Gemm(a, w)}"""
    assert read(model(text % 6, w=(6, 2))).items[0].at_batch(8).n == 1
    assert "'head' does not follow the batch size" in caplog.text
    with pytest.raises(BadInput, match="at batch size 3, 'head' cannot be timed"):
        batches(read(model(text % -1, w=(6, 2))))


def test_inputs_may_be_weights_or_both_operands_of_a_product(read):
    text = "net (float[4, 3, 3] w, float[8, 3, 9] x) => (float[8, 4, 7] y) {y = Conv(x, w)}"
    assert batches(read(model(text))) == [3]
    text = "net (float[N, 8, 6] a, float[N, 6, 5] b) => (float[N, 8, 5] y) {y = MatMul(a, b)}"
    assert layers(read(model(text))) == [parse_layer("matmul n=1 h=8 w=6 num_output=5")]


def test_dimensions_without_a_real_name_are_told_apart(read):
    content = model("net (float[Q, 3, Q, Q] x) => (float[?, ?] y) {y = Relu(x)}").replace(
        b"Q", b"?"
    )
    assert read(content, **{"x.2": 5, "x.3": 7}).items[0].at_batch(4).input_shape == (4, 3, 5, 7)


@pytest.mark.parametrize(
    ("keys", "side"),
    [
        ('auto_pad="", pads=[1, 1]', 4),
        ('auto_pad="VALID", ceil_mode=1', 4),
        ('auto_pad="VALID"', 3),
    ],
)
def test_padding_is_as_onnx_infers_it(read, keys, side):
    node = f"y = MaxPool<kernel_shape=[3], strides=[2], {keys}>(x)"
    (layer,) = layers(read(model(f"net (float[1, 2, 8] x) => (float[?, ?, ?] y) {{{node}}}")))
    assert layer.output_shape[-1] == side


def test_a_missing_package_is_named(read, monkeypatch):
    monkeypatch.delitem(sys.modules, "layermark.workloads.readers.onnx_model", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(BadInput, match="pip install onnx"):
        read(CNN)


@settings(max_examples=300)
@given(st.dictionaries(st.integers(1, len(CNN) - 1), st.integers(0, 255), min_size=1, max_size=3))
def test_a_damaged_model_is_read_or_refused(read, changes):
    assert_read_or_refused(read, bytes(changes.get(at, byte) for at, byte in enumerate(CNN)))
