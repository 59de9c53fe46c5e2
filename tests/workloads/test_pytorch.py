"""PyTorch models, as objects, as functions in a file, and exported."""

import pickle
import sys

import pytest

from layermark import api
from layermark.core.errors import BadInput
from layermark.layers import parse_layer
from layermark.pipeline.direct import BenchRequest
from layermark.runtimes import TorchModel
from layermark.workloads.sources import read_source, read_workloads

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True))
        self.frozen = nn.Conv2d(8, 8, 1).requires_grad_(False)
        self.drop, self.head = nn.Dropout(0.25), nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.drop((x + self.frozen(x)).mean((2, 3))))

def build(side=6, training=0):
    print("building")
    return Net().train(bool(training)), (torch.randn(2, 3, side, side),)

def broken():
    return nn.Linear(2, 2), torch.ones(missing)
"""
LAYERS = {
    "stem.0": "convolution n=2 c=3 h=6 w=6 num_output=8 kernel_size=3 pad=1 bias=true",
    "stem.1": "batchnorm n=2 c=8 h=6 w=6",
    "stem.2": "activation n=2 c=8 h=6 w=6",
    "frozen": "convolution n=2 c=8 h=6 w=6 num_output=8 kernel_size=1 bias=true",
    "add": "eltwise n=2 c=8 h=6 w=6",
    "mean": "reduce n=2 c=8 h=6 w=6 axes=hw reduce_mode=mean",
    "head": "fully_connected n=2 c=8 num_output=5 bias=true",
}


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (path := tmp_path / "net.py").write_text(NET)
    return path


class Function(nn.Module):
    def __init__(self, function, **modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(modules)

    def forward(self, *inputs):
        return self.function(*inputs, **self.parts)


def read(*objects):
    return read_workloads(TorchModel(objects=objects))[0]


def test_a_function_and_its_export_give_the_same_layers(script, capsys):
    from layermark.runtimes.pytorch import load, saved

    workload = read_source(f"{script}:build")
    assert capsys.readouterr().out == ""
    first, second = load(workload.model), load(pickle.loads(pickle.dumps(workload.model)))
    assert torch.equal(first.run(), second.run())
    exported = read_source(str(saved(TorchModel(objects=first[:2]), script.parent).path))
    assert torch.equal(first.run(), load(exported.model).run())
    for each in (workload, exported):
        assert {i.name: i.layer for i in each.items} == {
            name: parse_layer(text) for name, text in LAYERS.items()
        }
        assert {item.modes for item in each.items} == {("inference",)}
        assert (each.is_complete, each.parameters) == (True, 224 + 16 + 72 + 45)
        assert each.items[4].feeders == (2, 3)
        assert each.items[0].nodes == (("stem.0", "aten::conv2d"),)


@pytest.mark.parametrize("flags", [{}, {"mode": ["forward", "backward"]}])
def test_training_has_only_the_passes_that_the_model_needs(script, flags):
    dims, flags = {"training": 1, "side": 4}, flags | {"backend": ["numpy"], "batch_size": ["6"]}
    matrix, passes = BenchRequest([f"{script}:build"], flags, dims=dims).matrix(), {}
    for run, (item,) in matrix.items():
        passes.setdefault(item.name, []).append(run.case.mode)
    assert passes["stem.0"] == ["forward", "backward_weights"]
    assert passes["frozen"] == passes["drop"] == ["forward", "backward_data"]
    assert passes["head"] == ["forward", "backward_data", "backward_weights"]
    assert next(iter(matrix)).case.layer.input_shape == (6, 3, 4, 4)


def test_no_gradient_passes_a_detach_or_reaches_an_unused_branch():
    def forward(x, teacher, detached, unused, head):
        with torch.no_grad():
            x = teacher(x)
        unused(x)
        return head(detached(x).detach().view(2, 4))

    parts = {name: nn.Linear(4, 4) for name in ("teacher", "detached", "unused", "head")}
    modes = [item.modes for item in read(Function(forward, **parts), torch.ones(2, 4)).items]
    assert modes == [("forward",)] * 3 + [("forward", "backward_weights")]


def test_a_gradient_passes_a_checkpoint_and_a_custom_function():
    from torch.utils.checkpoint import checkpoint

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(x, weight)
            return x * weight

    def forward(x, first):
        return checkpoint(torch.relu, Scale.apply(first(x), first.bias), use_reentrant=False)

    items = read(Function(forward, first=nn.Linear(4, 4)), torch.ones(2, 4)).items
    assert [item.modes[1] for item in items] == ["backward_weights", *["backward_data"] * 2]


def test_an_embedding_learns_only_its_table_and_follows_the_batch():
    (item,) = read(nn.Embedding(50, 8), torch.zeros(2, 7, dtype=torch.int64)).items
    assert item.modes == ("forward", "backward_weights")
    assert item.at_batch(3) == parse_layer("embedding tokens=21 vocab_size=50 num_output=8")


IMAGE = "n=2 c=4 h=6 w=8"


@pytest.mark.parametrize(
    ("function", "layer"),
    [
        (lambda x: x.transpose(1, 2).reshape(2, 6, 32), f"transpose {IMAGE} order=nhcw"),
        (lambda x: x[:, :2].contiguous(), "bypass n=2 c=2 h=6 w=8"),
        (lambda x: x.half(), f"cast {IMAGE} to_type=f16"),
        (lambda x: x[:, :, torch.arange(3)], f"gather {IMAGE} axis=h num_indices=3"),
        (lambda x: 1 - x, f"eltwise {IMAGE} eltwise_mode=sub broadcast_first=all"),
        (lambda x: x / x[..., :1], f"eltwise {IMAGE} eltwise_mode=div broadcast=w"),
        (lambda x: x[:, :, :1] * x, f"eltwise {IMAGE} eltwise_mode=prod broadcast=h"),
        (lambda x: x @ x.mT, "matmul n=8 h=6 w=8 num_output=6 transpose_b=true"),
        (lambda x: F.pad(x, (1, 2), value=3), f"pad {IMAGE} pad_w=1 pad_w_end=2 pad_value=3"),
        (lambda x: F.interpolate(x, scale_factor=2), f"resize {IMAGE}"),
        (lambda x: F.max_pool2d(x, 3, 2, 1), f"pooling {IMAGE} kernel_size=3 stride=2 pad=1"),
        (
            lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
            f"pooling {IMAGE} kernel_size=2 pool_mode=avg",
        ),
        (lambda x: torch.cat([x, x], -1), f"concat {IMAGE} axis=w"),
        (lambda x: F.log_softmax(x, -1), "softmax n=48 c=8 softmax_algo=log"),
        (lambda x: F.rms_norm(x, (8,)), "layernorm n=48 c=8 layernorm_mode=rms"),
        (lambda x: F.group_norm(x, 2), "instancenorm n=2 c=2 h=1 w=96"),
        (F.relu6, f"activation {IMAGE} activation_mode=relu6"),
        (F.hardswish, f"activation {IMAGE} activation_mode=hardswish"),
        (
            lambda x: F.scaled_dot_product_attention(x, x, x[..., :2], x[0, 0, :, :6]),
            f"attention {IMAGE} v_head_size=2 mask=true",
        ),
        (
            lambda x: F.conv_transpose2d(x, x.reshape(4, 8, 3, 4), stride=2, output_padding=1),
            f"convolution {IMAGE} num_output=8 kernel_size_h=3 kernel_size_w=4 stride=2"
            " output_pad=1 conv_mode=transpose",
        ),
    ],
)
def test_an_operator_is_its_layer(function, layer):
    workload = read(Function(function), torch.ones(2, 4, 6, 8))
    assert [item.layer for item in workload.items] == [parse_layer(layer)]


def test_products_have_the_flops_that_pytorch_counts():
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    block, x = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True), torch.ones(2, 5, 16)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        block(x).sum().backward()
    workload = read(block, x)
    products = [i for i in workload.items if i.layer.kind in ("fully_connected", "attention")]
    assert sum(i.layer.flops(m) for i in products for m in i.modes) == counter.get_total_flops()
    assert [i.layer for i in read(block.eval(), x).items] == [i.layer for i in workload.items]


def test_precision_and_layout_are_stated_and_an_unknown_operator_names_its_module():
    net = nn.Sequential(nn.Conv2d(4, 4, 1), Function(lambda x: x.cumsum(1))).bfloat16()
    workload = read(
        net, torch.ones(1, 4, 3, 3).to(torch.bfloat16, memory_format=torch.channels_last)
    )
    assert [(item.precision, item.layout) for item in workload.items] == [("bf16", "nhwc")]
    assert [(each.what, each.nodes) for each in workload.skipped] == [("cumsum", ("1",))]


def test_the_api_takes_objects_and_leaves_them_as_they_were():
    net, x = nn.Sequential(nn.BatchNorm1d(4)), torch.ones(2, 4)
    rows = api.bench((net, x), backend="numpy", mode="forward", rounds=1, threads=1)
    assert list(rows["status"]) == ["ok"]
    assert not net[0].running_mean.any()
    with pytest.raises(BadInput, match="expected a module and its example inputs"):
        api.bench(net)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (":broken", "net.py, line 21: NameError"),
        (":biuld", "has no function 'biuld'; did you mean 'build'"),
        ("", "name the function"),
    ],
)
def test_a_fault_in_the_users_file_is_bad_input(script, ending, words):
    with pytest.raises(BadInput, match=words):
        read_source(f"{script}{ending}")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["model.pt", "model.pt2"])
@pytest.mark.parametrize("is_zipped", [True, False])
def test_a_pickled_checkpoint_is_refused_without_being_loaded(tmp_path, name, is_zipped):
    torch.save(Trap(tmp_path / "ran"), tmp_path / name, _use_new_zipfile_serialization=is_zipped)
    with pytest.raises(BadInput, match=r"pickled checkpoint.*torch\.export\.save"):
        read_source(str(tmp_path / name))
    assert not (tmp_path / "ran").exists()


def test_a_missing_pytorch_is_named(script, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in ("workloads.readers.pytorch_model", "runtimes.pytorch"):
        monkeypatch.delitem(sys.modules, f"layermark.{name}", raising=False)
    with pytest.raises(BadInput, match=r"layermark\[torch\]"):
        read_source(f"{script}:build")
