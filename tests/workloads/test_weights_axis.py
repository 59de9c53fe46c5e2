"""The axes `weights` and `group_size`, from a config or a flag to a workload's sums."""

import json

import pytest

from benchmarks.invented import invent
from layermark.analysis.breakdown import breakdowns
from layermark.analysis.result_set import ResultSet
from layermark.cli.inspect import inspect
from layermark.config.keys import load_config
from layermark.config.matrix import expand
from layermark.core.errors import BadInput
from layermark.measure.pairing import heats
from layermark.pipeline.direct import BenchRequest

MODEL = """type,name,n,c,h,w,num_output,count,weights
fully_connected,up,1,576,,,96,2,
fully_connected,head,1,256,,,32,1,int8
matmul,scores,1,9,1,64,128,3,
"""


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.csv").write_text(MODEL)
    return str(tmp_path / "model.csv")


def formats(matrix):
    layers = ((items, run.case.layer) for run, items in matrix.items())
    return [(*(i.name for i in items), each.weights, each.group_size) for items, each in layers]


def matrix_of(*sources, rivals=(), **flags):
    flags = {"backend": ["numpy"], "mode": ["inference"]} | flags
    return BenchRequest(sources, flags, rivals=rivals).matrix()


def test_a_flag_sets_every_layer_with_weights_and_no_product_of_activations(model):
    assert formats(matrix_of(model, weights=["same", "int4"], group_size=["64", "128"])) == [
        ("up", "same", None),
        ("up", "int4", 64),
        ("head", "same", None),
        ("head", "int4", 64),
        ("head", "int4", 128),
        ("scores", "same", None),
    ]


def test_a_matmul_that_is_asked_for_alone_takes_the_axis():
    matrix = matrix_of("matmul h=1 w=64 num_output=8", weights=["fp8"])
    assert formats(matrix) == [("matmul", "fp8_e4m3", None)]


def test_a_network_takes_it_link_by_link():
    network = "network fully_connected n=1 c=64 num_output=32 | softmax"
    *_, whole = matrix_of(network, weights=["int8"])
    assert "weights=int8 | softmax" in str(whole.case.layer)


@pytest.mark.parametrize("flags", [{"weights": ["int4"]}, {"group_size": ["32"]}])
def test_an_axis_that_would_change_nothing_is_refused(flags):
    with pytest.raises(BadInput, match="would change no layer"):
        matrix_of("convolution c=3 h=5 w=5 num_output=4 kernel_size=3", **flags)


def test_a_typed_entry_keeps_its_own_keys_and_they_are_checked(tmp_path):
    def load(keys):
        entry = f"{{type: fully_connected, c: 96, num_output: 8, {keys}}}"
        (path := tmp_path / "c.yaml").write_text(f"weights: int8\nmode: forward\nlayers: [{entry}]")
        config = load_config([], {}, path)
        return [
            each[1:] for each in formats(expand(config.entries, config.axes, lambda _: "numpy"))
        ]

    assert load("bias: true") == [("int8", None)]
    assert load("weights: [same, int4], group_size: 32") == [("same", None), ("int4", 32)]
    with pytest.raises(BadInput, match="group_size=64 does not divide"):
        load("weights: int4, group_size: 64")


def test_a_workload_has_one_sum_for_each_choice(model, tmp_path):
    config = "backends: onednn\nmodes: inference\nweights: [same, int4]\ngroup_size: [32, 64]\n"
    sums = breakdowns(ResultSet.read([invent(tmp_path, config + "layers: [model.csv]")]))
    found = {
        each.setup: sorted(
            (p.name, p.calls, p.row["weights"], p.row["group_size"]) for p in each.parts
        )
        for each in sums
    }
    unchanged = [("head", 1, "int8", None), ("scores", 3, "same", None)]
    assert found == {
        "onednn weights=same": [*unchanged, ("up", 2, "same", None)],
        "onednn weights=int4 group_size=32": [*unchanged, ("up", 2, "int4", 32)],
        "onednn weights=int4 group_size=64": [*unchanged, ("up", 2, "int4", 64)],
    }


def test_a_contender_with_other_weights_takes_turns_with_the_baseline(model):
    groups = heats(matrix_of(model, rivals=["numpy", "numpy weights=int4"]))
    assert [[run.case.layer.weights for run in heat] for heat in groups] == [
        ["same", "int4"],
        ["int8", "int4"],
        ["same", "same"],
    ]


def test_inspect_counts_the_stored_bytes(model, capsys):
    inspect([model], as_json=True, weights="int4")
    up, *_ = json.loads(capsys.readouterr().out)["layers"]
    assert up["bytes"] == 576 * 96 // 2 + 4 * (9 * 96 + 576 + 96)
