"""Layers that exporters spell out in several nodes."""

import io
import warnings

import pytest

from layermark.layers import parse_layer
from tests.workloads.test_onnx import layers, model

NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "root2": 1.4142135}
NUMBERS |= {"eps": 1e-6, "cubic": 0.044715, "slope": 0.7978846, "far": -1e9}


def graph(nodes, x="N, 5, 8", inputs=""):
    numbers = ", ".join(f"float {name} = {{{float(value)}}}" for name, value in NUMBERS.items())
    head = f"net (float[{x}] x {inputs}) => (float[?] y) <{numbers}, int64[2] square = {{5, 5}}>"
    return model(f"{head} {{{nodes}}}", g=(8,), b=(8,), w=(8, 8), bias=(5, 5))


CENTRED = "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m)"
SPREAD = "p = Pow(d, two) v = ReduceMean<axes=[-1]>(p) e = Add(v, eps) s = Sqrt(e)"
NORM = f"{CENTRED} {SPREAD} n = Div(d, s) t = Mul(n, g) y = Add(t, b)"
RMS = f"{SPREAD.replace('(d', '(x')} r = Div(one, s) n = Mul(x, r) y = Mul(g, n)"
GELU = "a = Div(x, root2) e = Erf(a) s = Add(e, one) p = Mul(x, s) y = Mul(p, half)"
GELU_TANH = """h = Mul(x, half) c = Pow(x, three) a = Mul(c, cubic) s = Add(x, a) z = Mul(s, slope)
    t = Tanh(z) u = Add(t, one) y = Mul(h, u)"""
ACTIVATION = "activation n=3 c=5 h=1 w=8 activation_mode"


@pytest.mark.parametrize(
    ("nodes", "layer"),
    [
        (NORM, "layernorm n=15 c=8 epsilon=1e-6"),
        (RMS, "layernorm n=15 c=8 epsilon=1e-6 layernorm_mode=rms"),
        (GELU, f"{ACTIVATION}=gelu"),
        (GELU_TANH, f"{ACTIVATION}=gelu_tanh"),
        ("s = Sigmoid(x) y = Mul(s, x)", f"{ACTIVATION}=silu"),
        ("p = MatMul(x, w) y = Add(b, p)", "fully_connected n=15 c=8 num_output=8 bias=true"),
    ],
)
def test_a_formula_is_one_layer(read, nodes, layer):
    workload = read(graph(nodes))
    assert ([i.at_batch(3) for i in workload.items], workload.skipped) == ([parse_layer(layer)], [])


@pytest.mark.parametrize(
    "nodes",
    [
        NORM.replace("[-1]", "[1]"),
        NORM.replace("[-1]>(p)", "[1]>(p)"),
        RMS.replace("two", "three"),
        GELU.replace("root2", "two"),
        GELU.replace("Mul(x, s)", "Mul(a, s)"),
        "s = Sigmoid(x) a = Mul(s, x) y = Add(a, s)",
    ],
)
def test_a_formula_that_differs_or_shares_a_result_is_read_node_by_node(read, nodes):
    found = " ".join(map(str, layers(read(graph(nodes)))))
    assert not any(word in found for word in ("layernorm", "gelu", "silu"))


SCORES = "k = Transpose<perm=[0, 1, 3, 2]>(x) p = MatMul(x, k) s = Div(p, two)"
LOWER = "all = Expand(one, square) low = Trilu<upper=0>(all) seen = Cast<to=9>(low)"
PADDING = "real = Cast<to=9>(ids) both = And(seen, real)"


@pytest.mark.parametrize(
    ("masking", "is_causal", "has_mask"),
    [
        ("z = Identity(s)", False, False),
        (f"{LOWER} z = Where(seen, s, far)", True, False),
        (f"{LOWER} hidden = Not(seen) z = Where(hidden, far, s)", True, False),
        (f"{LOWER} add = Where(seen, zero, far) z = Add(add, s)", True, False),
        (f"{LOWER} {PADDING} z = Where(both, s, far)", True, True),
        (f"{LOWER} z = Where(seen, far, s)", False, True),
        (f"{LOWER} z = Add(s, low)", False, True),
        ("z = Add(s, bias)", False, True),
    ],
)
def test_attention_is_causal_if_its_mask_is(read, masking, is_causal, has_mask):
    nodes = f"{SCORES} {masking} a = Softmax(z) y = MatMul(a, x)"
    workload = read(graph(nodes, "N, 2, 5, 8", ", int64[N, 1, 1, 5] ids"))
    expected = parse_layer(f"attention n=3 c=2 h=5 w=8 causal={is_causal} mask={has_mask}")
    assert [item.at_batch(3) for item in workload.items] == [expected]


def test_a_softmax_over_the_queries_is_no_attention(read):
    workload = read(graph(f"{SCORES} a = Softmax<axis=2>(s) y = MatMul(a, x)", "N, 2, 5, 8"))
    assert [layer.kind for layer in layers(workload)] == ["matmul", "eltwise", "softmax", "matmul"]


def test_an_operand_that_only_a_batch_of_one_hides_is_broadcast(read):
    workload = read(graph("a = Relu(x) y = Add(a, w)", "N, 8, 8"))
    assert workload.items[1].at_batch(3) == parse_layer("eltwise n=3 c=8 h=1 w=8 broadcast=n")


@pytest.mark.parametrize("opset", [14, 20])
def test_pytorchs_export_of_a_decoder(read, opset):
    torch = pytest.importorskip("torch")
    nn, functional = torch.nn, torch.nn.functional

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.qkv = nn.LayerNorm(8), nn.Linear(8, 24)

        def forward(self, x):
            parts = self.qkv(self.norm(x)).split(8, 2)
            heads = (part.view(-1, 5, 2, 4).transpose(1, 2) for part in parts)
            y = functional.scaled_dot_product_attention(*heads, is_causal=True)
            return functional.silu(functional.gelu(x + y.transpose(1, 2).flatten(2)))

    with warnings.catch_warnings(action="ignore"):
        given = torch.ones(3, 5, 8)
        torch.onnx.export(Decoder(), given, file := io.BytesIO(), opset_version=opset, dynamo=False)
    assert layers(read(file.getvalue())) == [
        parse_layer(text)
        for text in (
            "layernorm n=15 c=8",
            "fully_connected n=15 c=8 num_output=24 bias=true",
            "split n=3 c=5 h=1 w=24 axis=w num_parts=3",
            *(
                f"transpose n=3 c=5 h=2 w=4 order={order}"
                for order in ("nhcw", "nhcw", "nhcw", "nhwc")
            ),
            "attention n=3 c=2 h=5 w=4 causal=true",
            "transpose n=3 c=2 h=5 w=4 order=nhcw",
            "eltwise n=3 c=5 h=1 w=8",
            f"{ACTIVATION}=gelu",
            f"{ACTIVATION}=silu",
        )
    ]
