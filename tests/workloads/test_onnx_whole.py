"""All of an ONNX model: as ONNX Runtime saves it, quantised, and with shapes that need a run."""

import json
import sys
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser

from layermark.config.keys import load_config
from layermark.core.errors import BadInput
from layermark.layers import parse_layer
from layermark.runtimes.onnx_runtime import example_inputs, load_graph, session
from layermark.workloads.sources import read_workloads

LEVELS = onnxruntime.GraphOptimizationLevel


def built(text, opset=14, **weights):
    """A weight is an array, or the shape of a random one."""
    imports = f'["": {opset}, "com.microsoft": 1, "my": 1]'
    model = parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text}")
    generator = np.random.default_rng(0)
    for name, value in weights.items():
        is_shape = isinstance(value, tuple)
        array = generator.standard_normal(value, np.float32) if is_shape else np.asarray(value)
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


@pytest.fixture
def read(tmp_path):
    def workload(model, inputs=None, **dims):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, model := tmp_path / "net.onnx")
        return read_workloads(str(model), dims=dims, inputs=inputs and str(inputs))[0]

    return workload


def layers(workload):
    return [item.layer for item in workload.items]


def parsed(*texts):
    return list(map(parse_layer, texts))


CNN = built(
    """net (float[1, 16, 8, 8] x) => (float[1, 10] y) {
        a = Conv<pads=[1, 1, 1, 1]>(x, w, b)  c = Relu(a)
        d = Conv(c, w1, b)  e = Add(d, c)  f = Relu(e)
        g = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(f)
        h = Flatten(g)  i = Gemm(h, v, u)  y = Tanh(i)
    }""",
    w=(32, 16, 3, 3), w1=(32, 32, 1, 1), b=(32,), v=(512, 10), u=(10,),
)  # fmt: skip
ENCODER = built(
    """net (int64[batch, 6] ids, int64[batch, 1, 1, 6] mask) => (float[batch, 6, 8] y)
    <float one = {1}, float two = {2}, float half = {0.5}, float root = {1.4142135},
     float eps = {1e-5}, int64[4] heads = {0, 0, 2, 4}, int64[3] whole = {0, 0, 8}> {
        x = Gather(table, ids)  addend = Cast<to=1>(mask)
        q0 = MatMul(x, w)  q1 = Reshape(q0, heads)
        q = Transpose<perm=[0, 2, 1, 3]>(q1)  k = Transpose<perm=[0, 2, 3, 1]>(q1)
        s0 = MatMul(q, k)  s1 = Div(s0, two)  s2 = Add(s1, addend)  s = Softmax(s2)
        o0 = MatMul(s, q)  o1 = Transpose<perm=[0, 2, 1, 3]>(o0)  o = Reshape(o1, whole)
        p0 = MatMul(o, v)  p = Add(p0, b)
        g0 = Div(p, root)  g1 = Erf(g0)  g2 = Add(g1, one)  g3 = Mul(p, g2)  g = Mul(g3, half)
        r = Add(g, x)
        m = ReduceMean<axes=[-1]>(r)  d = Sub(r, m)  d2 = Pow(d, two)
        var = ReduceMean<axes=[-1]>(d2)  e = Add(var, eps)  sd = Sqrt(e)  n = Div(d, sd)
        t = Mul(n, scale)  y = Add(t, shift)
    }""",
    table=(50, 8), w=(8, 8), v=(8, 8), b=(8,), scale=(8,), shift=(8,),
)  # fmt: skip


def test_an_encoder_is_complete_and_keeps_its_nodes_and_links(read):
    workload = read(ENCODER)
    kinds = [item.layer.kind for item in workload.items]
    assert (workload.is_complete, workload.parameters) == (True, 50 * 8 + 2 * 64 + 3 * 8)
    assert kinds == [
        *("embedding", "cast", "fully_connected", "transpose", "transpose", "attention"),
        *("transpose", "fully_connected", "activation", "eltwise", "layernorm"),
    ]
    attention, residual = workload.items[5], workload.items[9]
    assert attention.layer == parse_layer("attention n=1 c=2 h=6 w=4 mask=true")
    assert [n.operator for n in attention.nodes] == ["MatMul", "Div", "Add", "Softmax", "MatMul"]
    assert (attention.feeders, residual.feeders) == ((3, 4, 1), (8, 0))


@pytest.mark.parametrize("level", [LEVELS.ORT_ENABLE_EXTENDED, LEVELS.ORT_ENABLE_ALL])
@pytest.mark.parametrize("model", [CNN, ENCODER], ids=["cnn", "encoder"])
def test_a_model_that_onnx_runtime_optimised_has_the_same_layers(
    read, tmp_path, monkeypatch, model, level
):
    plain, options = read(model), onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(saved := tmp_path / "optimised.onnx")
    session(plain.model, model, options)
    assert any(node.domain for node in onnx.load(saved).graph.node)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    optimised = read(saved)
    reorders = [layer for layer in layers(optimised) if layer.kind == "bypass"]
    assert Counter(layers(optimised)) == Counter(layers(plain) + reorders)
    assert optimised.is_complete


SCALES = {"s": np.float32(0.1), "z": np.uint8(3), "wz": np.int8(0)}
CONVOLUTION = "convolution n=1 c=4 h=5 w=5 num_output=8 kernel_size=1"


def test_quantisation_in_qdq_form_is_int8(read):
    text = """net (float[1, 4, 5, 5] x) => (float[1, 3] y) {
        xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
        wd = DequantizeLinear<axis=0>(w, ws)  a = Conv(xd, wd)  r = Relu(a)
        rq = QuantizeLinear(r, s, z)  rd = DequantizeLinear(rq, s, z)
        [pool] p = GlobalMaxPool(rd)  pq = QuantizeLinear(p, s, z)  pd = DequantizeLinear(pq, s, z)
        f = Flatten(pd)  fq = QuantizeLinear(f, s, z)  fd = DequantizeLinear(fq, s, z)
        vd = DequantizeLinear(v, s, wz)  y = MatMul(fd, vd)
    }"""
    weights = {"w": np.ones((8, 4, 1, 1), np.int8), "v": np.ones((8, 3), np.int8), "ws": (8,)}
    workload = read(built(text, **weights, **SCALES))
    assert layers(workload) == parsed(
        "cast n=1 c=4 h=5 w=5 to_type=uint8 scaled=true",
        f"{CONVOLUTION} scale_mode=per_channel zero_points=data",
        "pooling n=1 c=8 h=5 w=5 kernel_size=5",
        "fully_connected n=1 c=8 num_output=3 zero_points=data requantize=false",
        "cast n=1 c=3 from_type=int32 scaled=true",
    )
    assert [item.precision for item in workload.items] == [None, "int8", None, "int8", None]
    left_out = [(each.what, each.nodes[1]) for each in workload.skipped if each.does_work]
    assert left_out == [("int8 of GlobalMaxPool", "pool")]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("d = DequantizeLinear(w, s, wz) y = MatMul(x, d)", ["fully_connected weights=int8"]),
        (
            "y = com.microsoft.MatMulNBits<K=64, N=8, bits=4, block_size=32>(x, w, s)",
            ["fully_connected weights=int4 group_size=32"],
        ),
        (
            "y = com.microsoft.DynamicQuantizeMatMul(x, w, s, wz)",
            [
                *(f"reduce axes=nc reduce_mode={mode}" for mode in ("max", "min")),
                "cast to_type=uint8 scaled=true",
                "fully_connected zero_points=data requantize=false",
                "cast n=2 c=8 from_type=int32 scaled=true",
            ],
        ),
    ],
)
def test_quantised_weights_beside_floating_point_data(read, nodes, expected):
    text = f"net (float[2, 64] x) => (float[2, 8] y) {{{nodes}}}"
    workload = read(built(text, w=np.ones((64, 8), np.int8), **SCALES))
    full = (e + " n=2 c=64" * (" n=" not in e) + " num_output=8" * ("fully" in e) for e in expected)
    assert (layers(workload), workload.is_complete) == (parsed(*full), True)


def test_grouped_attention_with_rotation_and_a_cache(read):
    text = """net (float[1, 2, 32] q, float[1, 2, 16] k, float[1, 2, 9, 8] past, int32[1] lengths)
    => (float[1, 2, 32] y) {
        turned = com.microsoft.RotaryEmbedding<interleaved=1>(q, lengths, cos, cos)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2,
            do_rotary=1>(turned, k, k, past, past, lengths, lengths, cos, cos)
    }"""
    assert layers(read(built(text, cos=(99, 4)))) == parsed(
        "rope tokens=2 heads=4 head_size=8 rope_mode=interleaved",
        *(f"rope tokens=2 heads={heads} head_size=8" for heads in (4, 2)),
        *["concat n=1 c=2 h=9 w=8 axis=h sizes=9+2"] * 2,
        "attention n=1 c=4 h=2 w=8 kv_heads=2 kv_length=11 causal=bottom_right",
    )


@pytest.mark.parametrize("in_nodes", [False, True])
def test_small_constants_are_read_from_the_file_beside_the_model(
    read, tmp_path, monkeypatch, in_nodes
):
    model = built("net (float[2, 6] x) => (float[?, ?] y) {a = Reshape(x, to) y = Relu(a)}")
    sizes = numpy_helper.from_array(np.array([4, 3]), "to")
    if in_nodes:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["to"], value=sizes))
    else:
        model.graph.initializer.append(sizes)
    external = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, path := tmp_path / "split.onnx", location="split.data", **external)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert layers(read(path)) == parsed("activation n=4 c=3")


FILTER = built(
    """net (float[1, length] x, int64[1] kept_length) => (float[1, ?] y)
    <int64[1] zero = {0}, int64[1] one = {1}> {
        a = Tanh(x)  [cut] b = Slice(a, zero, kept_length, one)  [last] y = Relu(b)
    }"""
)


def test_shapes_that_depend_on_the_data_come_from_one_run(read, tmp_path, caplog):
    assert layers(read(FILTER, length=9))[-1] == parse_layer("activation n=1 c=9")
    assert "made-up values for x, kept_length" in caplog.text
    np.savez(npz := tmp_path / "real.npz", x=np.ones((1, 7)), kept_length=np.int32([4]))
    caplog.clear()
    assert layers(read(FILTER, npz))[1:] == parsed(
        "gather n=1 c=7 num_indices=4 start=0", "activation n=1 c=4"
    )
    assert "made-up" not in caplog.text
    (config := tmp_path / "config.yaml").write_text("layers: [{file: net.onnx, inputs: real.npz}]")
    assert load_config([], {}, config).entries[0].items[-1].layer.c == 4


def test_without_onnx_runtime_a_skip_names_its_node_the_cause_and_the_remedy(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    last = read(FILTER, length=9).skipped[-1]
    assert last.nodes == ("last",)
    assert "from the node 'cut' (Slice) on" in last.reason
    assert "pip install 'layermark[onnxruntime]'" in last.reason


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"arr_0": np.ones(3)}, "no input 'arr_0'; choose from x, kept_length"),
        ({"x": np.ones((1, 7))}, r"x is \[1, 7\], but the model takes \[1, length=9\]"),
        ({"kept_length": np.ones(1)}, "holds float64, but the model takes int64"),
        ({"x": np.array([print])}, "cannot be read as a file from numpy.savez"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(read, tmp_path, arrays, words):
    np.savez(npz := tmp_path / "bad.npz", **arrays)
    with pytest.raises(BadInput, match=f"bad.npz: .*{words}"):
        read(FILTER, npz, length=9)


def test_the_runtimes_profile_has_the_names_that_the_layers_keep(read, tmp_path):
    workload, options = read(ENCODER), onnxruntime.SessionOptions()
    options.graph_optimization_level = LEVELS.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    graph = load_graph(workload.model)
    inputs, running = (
        example_inputs(workload.model, graph, 3),
        session(workload.model, graph, options),
    )
    assert running.run(None, inputs)[0].shape == (3, 6, 8)
    assert inputs["mask"].all()
    assert 1 < inputs["ids"].max() < 50
    events = json.loads((tmp_path / running.end_profiling()).read_text())
    ran = {e["name"].removesuffix("_kernel_time") for e in events if e["cat"] == "Node"}
    timed = {node.name for item in workload.items for node in item.nodes}
    assert ran - timed == {"Reshape#3", "Reshape#12"}
