"""Networks and fused layers in the matrix, with the parts that they are set beside."""

import pytest

from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.layers import network_examples, parse_layer
from layermark.pipeline.direct import BenchRequest
from tests.workloads.test_dnnmark import SMALL_NET, TEXT

FUSED = "convolution n=1 c=2 h=4 w=4 num_output=3 kernel_size=1 bias=true fuse=relu6"
FORK = "network fully_connected c=4 num_output=3 | bypass | activation previous=1 | softmax"


def expanded(*sources, run_mode=None, **flags):
    flags = {name: text.split(",") for name, text in ({"backend": "numpy"} | flags).items()}
    return BenchRequest(map(str, sources), flags, run_mode).matrix()


def networks(matrix):
    return [run for run in matrix if run.case.layer.kind == "network"]


@pytest.mark.parametrize("network", network_examples(), ids=str)
def test_a_networks_text_reads_back(network):
    assert parse_layer(str(network)) == network
    assert parse_layer(str(network.with_batch(7))) == network.with_batch(7) != network


def test_a_networks_id_is_pinned_and_tells_its_wiring():
    ids = [
        Case(parse_layer(text), Mode.FORWARD).id for text in (FORK, FORK.replace(" previous=1", ""))
    ]
    assert ids[0] == "network-1x4x1x1-forward-f32-nchw-f95d0130" != ids[1]


def test_backward_runs_in_reverse_on_the_gradient_that_was_written_last():
    steps = parse_layer(FORK).steps(Mode.BACKWARD)
    assert [(step.layer.kind, step.mode, step.source) for step in steps] == [
        ("softmax", "backward_data", None),
        ("activation", "backward_data", 0),
        ("bypass", "backward_data", None),
        ("fully_connected", "backward_weights", 2),
        ("fully_connected", "backward_data", 2),
    ]


def test_a_composed_file_is_also_one_network_that_adds_nothing_to_the_counts():
    matrix, alone = expanded(SMALL_NET), expanded(SMALL_NET, run_mode="standalone")
    forward, backward = networks(matrix)
    assert list(matrix) == [*alone, forward, backward]
    assert {*forward.parts, *backward.parts} == set(alone)
    for cost in ("flops", "least_bytes"):
        total = sum(getattr(run.case, cost) for run in alone)
        assert getattr(forward.case, cost) + getattr(backward.case, cost) == total
    assert [(item.name, item.count) for item in matrix[forward]] == [("small_net", 0)]


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ("inference", ["inference"]),
        ("backward_data,backward_weights", ["backward"]),
        ("forward,backward_data", ["forward"]),
    ],
)
def test_a_networks_backward_pass_is_all_of_it(modes, expected):
    assert [run.case.mode for run in networks(expanded(SMALL_NET, mode=modes))] == expected


def test_a_network_takes_the_batch_sizes_and_one_kernel_for_each_layer():
    matrix = expanded(SMALL_NET, mode="forward", batch_size="2,3", algorithm="all,heuristic")
    runs = [({p.case.layer.n for p in r.parts}, r.options.algorithm) for r in networks(matrix)]
    assert runs == [({n}, algorithm) for n in (2, 3) for algorithm in ("fastest", "heuristic")]
    assert all(part in matrix for run in matrix for part in run.parts)


def test_layers_without_links_are_joined_where_their_shapes_agree(tmp_path):
    sections = (f"[Bypass]\nn=1\nc={c}\nh=1\nw=1\n" for c in (2, 2, 3))
    (tmp_path / "net").write_text("".join(sections))
    assert networks(expanded(tmp_path / "net")) == []
    run, _ = networks(expanded(tmp_path / "net", run_mode="composed"))
    assert [link.previous for link in run.case.layer.links] == [None, 0, None]


def test_a_file_keeps_its_branches(tmp_path):
    (tmp_path / "net").write_text(TEXT.replace("previous_layer=squash", "previous_layer=stem"))
    run, _ = networks(expanded(tmp_path / "net"))
    assert [link.previous for link in run.case.layer.links][:5] == [None, 0, 1, 0, 3]


def test_a_fused_layer_brings_its_unfused_parts_and_has_no_backward_pass():
    plain = FUSED.removesuffix(" fuse=relu6")
    rows = [(str(run.case.layer), items[0].count) for run, items in expanded(FUSED).items()]
    assert rows == [
        (str(parse_layer(plain)), 0),
        ("activation n=1 c=3 h=4 w=4 activation_mode=clipped_relu", 0),
        (str(parse_layer(FUSED)), 1),
    ]
    both = expanded(FUSED, plain, mode="forward").values()
    assert [sum(item.count for item in items) for items in both] == [0, 1, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("network bypass c=2 | softmx", "layer 2: unknown layer type"),
        ("network bypass c=2 |", "layer 2: unknown layer type"),
        ("network bypass c=2 | bypass c=3", r"layer 1 gives it \(1, 2, 1, 1\)"),
        ("network bypass c=2 | bypass previous=2", "previous: must be at most 1"),
    ],
)
def test_a_fault_in_a_quoted_network_names_its_layer(text, words):
    with pytest.raises(BadInput, match=words):
        expanded(text)
