import csv
import math

import pytest

from layermark.config.keys import load_config
from layermark.config.matrix import expand
from layermark.core.axes import Mode
from layermark.core.tensors import Role
from layermark.layers import KINDS
from layermark.layers._weighted import Weighted
from layermark.workloads.sources import read_source
from tests.study import CHECKOUT


def layers(source):
    return [item.layer for item in read_source(str(source)).items]


def weighted(suite):
    return [layer for layer in layers(suite) if isinstance(layer, Weighted)]


def multiply_adds(suite):
    return sum(layer.flops(Mode.FORWARD) for layer in weighted(suite)) / 2


@pytest.mark.parametrize(
    ("suite", "billions", "parameters"),
    [
        ("vgg16", 15.47, 138_357_544),
        ("resnet50", 4.089, 25_557_032),
        ("mobilenet_v2", 0.301, 3_504_872),
    ],
)
def test_a_network_has_the_figures_that_torchvision_publishes(suite, billions, parameters):
    weights = sum(math.prod(w.weights_shape) + w.bias * w.num_output for w in weighted(suite))
    scales_and_shifts = sum(2 * layer.c for layer in layers(suite) if layer.kind == "batchnorm")
    assert round(multiply_adds(suite) / 1e9, 3) == billions
    assert weights + scales_and_shifts == parameters


@pytest.mark.parametrize(("suite", "count"), [("resnet50", 16), ("mobilenet_v2", 10)])
def test_each_residual_add_is_a_layer_of_a_shape_that_its_block_began_with(suite, count):
    workload = read_source(suite)
    shapes = [item.layer.output_shape for item in workload.items]
    adds = [at for at, item in enumerate(workload.items) if item.layer.kind == "eltwise"]
    assert (len(adds), workload.skipped) == (count, [])
    assert all({shapes[at - 1], shapes[at - 9]} == {shapes[at]} for at in adds)


def parameters(suite):
    specs = (spec for layer in layers(suite) for spec in layer.inputs(Mode.FORWARD).values())
    return sum(spec.size for spec in specs if spec.role is Role.WEIGHTS)


def test_the_transformers_have_the_parameters_of_the_published_models():
    embeddings = (30_522 + 512 + 2) * 768
    assert parameters("bert_base") + embeddings == 109_482_240
    embeddings, last_norm = 128_256 * 2048, 2048
    assert 16 * parameters("decoder_block") + embeddings + last_norm == 1_235_814_400


def test_the_decoder_block_is_complete_and_keeps_its_separate_activation():
    workload = read_source("decoder_block")
    kinds = {item.layer.kind for item in workload.items}
    assert workload.is_complete
    assert kinds == {"layernorm", "fully_connected", "rope", "attention", "activation", "eltwise"}


def flops(suite, kinds=KINDS, batch=1, **dims):
    items = (item for item in read_source(suite, dims=dims).items if item.layer.kind in kinds)
    return sum(item.at_batch(batch).flops(Mode.FORWARD) for item in items)


def test_bert_has_the_flops_of_the_papers_on_mobilebert_and_megatron():
    assert flops("bert_base") == pytest.approx(22.5e9, rel=0.01)
    b, s, h = 3, 384, 768
    layer, pooler = 24 * b * s * h**2 + 4 * b * s**2 * h, 2 * b * h**2
    products = flops("bert_base", ("fully_connected", "attention"), b, sequence_length=s)
    assert products == 12 * layer + pooler


def test_the_decoder_block_has_the_flops_of_kaplans_scaling_laws():
    per_token = 2 * parameters("decoder_block") + 2 * 512 * 2048
    assert flops("decoder_block") == pytest.approx(512 * per_token, rel=0.001)


def test_a_config_sweeps_a_suites_length_and_is_told_of_another_dimension(tmp_path, caplog):
    (path := tmp_path / "config.yaml").write_text(
        "layers: [{suite: decoder_block, dims: {sequence_length: [4, 9], tokens: 5}}]"
    )
    entries = load_config([], {}, path).entries
    assert [entry.items[0].at_batch(2).n for entry in entries] == [8, 18]
    assert "no dimension 'tokens'" in caplog.text


def test_alexnet_has_the_figures_that_imgclsmob_publishes_for_it_without_groups():
    # There it has biases, and 224 pixels.
    assert sum(math.prod(w.weights_shape) + w.num_output for w in weighted("alexnet")) == 62_378_344
    assert multiply_adds("alexnet") == pytest.approx(1132.33e6, rel=0.005)


def test_alexnet_is_dnnmarks(test_data):
    theirs = layers(test_data / "dnnmark/alexnet_128.dnnmark")
    assert [layer.with_batch(128) for layer in layers("alexnet")] == theirs


def test_alexnet_without_relu_differs_in_nothing_else():
    others = [layer for layer in layers("alexnet") if layer.kind != "activation"]
    assert layers("alexnet_no_relu") == others


def test_the_suite_dnnmark_has_the_layers_of_its_configs(test_data):
    names = ("conv", "pool", "lrn", "activation", "fc", "softmax", "bn", "dropout", "bypass")
    theirs = [layers(test_data / f"dnnmark/{name}_config.dnnmark")[0] for name in names]
    assert layers("dnnmark") == [layer.with_batch(1) for layer in theirs]


def rows(path):
    with path.open() as table:
        return list(csv.DictReader(table))


@pytest.mark.parametrize(("kind", "prefix", "training"), [("conv", "fwd_", 94), ("gemm", "", 160)])
def test_deepbench_has_the_flops_behind_its_published_rates(test_data, kind, prefix, training):
    published = rows(test_data / f"deepbench/deepbench_v100_{kind}_results.csv")[:training]
    theirs = sorted(
        float(row[f"{prefix}tflops"]) * float(row[f"{prefix}ms"]) * 1e9 for row in published
    )
    items = read_source(f"deepbench_{kind}").items
    measured = [item.layer for item in items if item.name.startswith("training")]
    # Eight products have an inner size of 1536 in DeepBench's code, and 1530 in its workbook.
    typos = [layer for layer in measured if layer.w == 1536 and layer.h >= 24000]
    typos = [layer for layer in typos if layer.num_output in (512, 1024)]
    ours = sorted(m.flops(Mode.FORWARD) * (1530 / 1536 if m in typos else 1) for m in measured)
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert len(items) == len(rows(test_data / f"deepbench/deepbench_{kind}.csv"))


def test_deepbenchs_matrices_lie_in_memory_as_they_do_there(test_data):
    table = rows(test_data / "deepbench/deepbench_gemm.csv")
    for row, layer in zip(table, layers("deepbench_gemm"), strict=True):
        m, n, k, a_t, b_t = (int(row[key]) for key in ("m", "n", "k", "a_t", "b_t"))
        leading = (layer.weights_shape[-1], layer.w, layer.output_shape[-1])
        assert leading == (k if a_t else m, n if b_t else k, m)


def matrix_of(name):
    config = load_config([CHECKOUT / f"config/{name}.yaml"], {}, CHECKOUT / "config/config.yaml")
    return expand(config.entries, config.axes, lambda _: "numpy")


def test_the_alexnet_study_has_both_networks_whole_at_three_batch_sizes():
    matrix = matrix_of("alexnet")
    networks = [run.case for run in matrix if run.case.layer.kind == "network"]
    assert sorted((len(case.layer.links), case.layer.n, case.mode) for case in networks) == [
        (size, n, mode)
        for size in (14, 21)
        for n in (16, 64, 128)
        for mode in ("backward", "forward")
    ]


def test_deepbenchs_shapes_keep_their_batch_sizes_and_passes():
    cases = [run.case for run in matrix_of("deepbench") if run.case.precision == "f16"]
    assert sum(case.mode == "backward_weights" for case in cases) == 90
    assert max(case.layer.n for case in cases) == 32
