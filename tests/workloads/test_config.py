"""From a config's text to the runs that it asks for."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layermark.config.keys import load_config
from layermark.config.matrix import expand
from layermark.core.errors import BadInput
from layermark.layers import examples
from layermark.pipeline import BUNDLE, DEFAULT_CONFIG

SOFTMAX = "layers:\n  - {type: softmax, c: 10}\n"
CONVOLUTION = "type: convolution, c: 3, h: 9, w: 9, num_output: 4"
SHIPPED = (BUNDLE / DEFAULT_CONFIG).read_text()


@pytest.fixture(scope="module")
def matrix_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "config.yaml"
    shutil.copy(Path(__file__).with_name("small_net.dnnmark"), path.parent)

    def matrix(text, **overrides):
        path.write_bytes(text.encode())
        config = load_config([], overrides, path)
        return expand(config.entries, config.axes, lambda kind: "cudnn" if kind else "numpy")

    return matrix


def batches(matrix):
    return sorted({run.case.layer.n for run in matrix})


def test_the_shipped_config_has_dnnmarks_layers_both_ways_at_several_batch_sizes(matrix_of):
    matrix = matrix_of(SHIPPED)
    passes = {(run.case.layer.kind, run.case.mode.is_backward) for run in matrix}
    kinds = "convolution pooling lrn activation fully_connected softmax batchnorm dropout bypass"
    assert passes == {(kind, backward) for kind in kinds.split() for backward in (False, True)}
    assert batches(matrix) == [1, 4, 16]


def test_a_list_is_an_axis(matrix_of):
    matrix = matrix_of(f"batch_sizes: [1, 8]\nlayers: [{{{CONVOLUTION}, kernel_size: [3, 7]}}]")
    assert [(run.case.layer.window, run.case.layer.n, run.case.mode) for run in matrix] == [
        ((kernel, kernel), batch, mode)
        for kernel in (3, 7)
        for batch in (1, 8)
        for mode in ("forward", "backward_data", "backward_weights")
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("{type: softmax, c: 10}", [1, 8]),
        ("{type: softmax, c: 10, batch_sizes: 3}", [3]),
        ("{type: softmax, c: 10, batch_sizes: 3, n: [5, 6]}", [5, 6]),
        ("softmax c=10", [1, 8]),
        ("softmax n=2 c=10", [2]),
        ("{file: small_net.dnnmark}", [4]),
        ("{file: small_net.dnnmark, batch_sizes: [2, 3]}", [2, 3]),
    ],
)
def test_the_nearest_batch_size_wins(matrix_of, entry, expected):
    assert batches(matrix_of(f"batch_sizes: [1, 8]\nlayers:\n  - {entry}")) == expected


def test_the_command_line_beats_the_file(matrix_of):
    assert batches(matrix_of(f"batch_sizes: [1, 8]\n{SOFTMAX}", batch_sizes=[2, 4])) == [2, 4]


def test_equal_cases_are_one_run_with_every_name(matrix_of):
    text = "modes: forward\nlayers: [{type: bypass, c: 2, name: no}, bypass c=2 h=1 w=1 name=010]"
    (items,) = matrix_of(text).values()
    assert [item.name for item in items] == ["no", "010"]


def test_conversions_are_rows_of_their_own_that_count_for_nothing(matrix_of):
    text = "modes: inference\nlayouts: [nchw, nc1hwc0, any]\n"
    text += f"layers: [{{{CONVOLUTION}, kernel_size: 3, name: stem}}]\n"
    plain, matrix = matrix_of(text), matrix_of(text + "conversions: true")
    added = {
        (str(run.case.layer), run.case.layout, item.name, item.count)
        for run in matrix.keys() - plain.keys()
        for item in matrix[run]
    }
    assert added == {
        ("bypass n=1 c=3 h=9 w=9 from_layout=nchw", "nc1hwc0", "x of stem to nc1hwc0", 0),
        ("bypass n=1 c=4 h=7 w=7 from_layout=nc1hwc0", "nchw", "y of stem to nchw", 0),
    }


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_every_layer_has_conversions_unless_it_has_no_layout(matrix_of, layer):
    matrix = matrix_of(f"conversions: true\nlayouts: nhwc\nlayers: ['{layer}']")
    has_none = layer.is_row_major or layer.kind == "bypass"
    assert any(run.case.layout == "nchw" for run in matrix) != has_none


def test_a_first_layer_has_no_data_gradient(matrix_of):
    matrix = matrix_of(f"layers: [{{{CONVOLUTION}, kernel_size: 3, propagation: false}}]")
    assert [run.case.mode for run in matrix] == ["forward", "backward_weights"]


def test_an_option_multiplies_only_the_runs_to_which_it_matters(matrix_of):
    axes = "modes: forward\nbackends: [onednn, cudnn]\nthreads: [1, 2]\nworkspace_limit: [0, 1KiB]"
    matrix = matrix_of(f"{axes}\n{SOFTMAX}  - {{{CONVOLUTION}, kernel_size: 3}}")
    cpu, gpu = [("onednn", 1, "hot"), ("onednn", 2, "hot")], [("cudnn", None, "cold")]
    assert [
        (r.backend, r.options.threads, r.options.cache, r.options.workspace_limit) for r in matrix
    ] == [
        *((*setup, None) for setup in cpu + gpu),
        *((*setup, limit) for setup in cpu + gpu for limit in (0, 1024)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SHIPPED.replace("\n", "\r\n"),
        SHIPPED.replace(" ", "\N{NO-BREAK SPACE}"),
        f"---\n{SHIPPED}\n---\n",
        SHIPPED.replace("[f32]", "FP32").replace("layouts:", "Layout:").replace("lrn", "LRN"),
        SHIPPED.replace("c: 64", "c: '64'").replace("c: 1000", "c: 1e3"),
        SHIPPED.replace(
            "{type: lrn, c: 64, h: 56, w: 56}", "&image {type: lrn, c: 64, h: 56, w: 56}"
        ).replace("{type: bypass, c: 64, h: 56, w: 56}", "{<<: *image, type: bypass}"),
    ],
    ids=[
        "from Windows",
        "from a web page",
        "document marks",
        "other spellings",
        "other numbers",
        "anchors",
    ],
)
def test_a_config_as_people_type_it_gives_the_same_runs(matrix_of, text):
    assert matrix_of(text) == matrix_of(SHIPPED)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "is empty"),
        ("label: x", 1, "has no `layers`"),
        ("layers: []", 1, "empty list"),
        (f"{SOFTMAX}batchsizes: [1]", 3, "did you mean 'batch_sizes'"),
        (f"{SOFTMAX}batch_sizes:\n  - 1\n  - 0", 5, "at least 1"),
        (f"{SOFTMAX}batch_sizes: 1, 16", 3, "not a whole number"),
        (f"{SOFTMAX}modes: [forward]\nmodes: [backward]", 4, "given twice"),
        (f"{SOFTMAX}backends: [cudn]", 3, "did you mean 'cudnn'"),
        (f"{SOFTMAX}label: ../elsewhere", 3, "names a folder"),
        (f"{SOFTMAX}label: a;b", 3, "names a folder"),
        (f"{SOFTMAX}\t- x", 3, "not tabs"),
        (f"{SOFTMAX}  - {{type: lrn, c:3}}", 3, "space after the colon"),
        (f"{SOFTMAX}  - {{file: absent.dnnmark}}", 3, "there is no file"),
        (f"{SOFTMAX}  - {{c: 3}}", 3, "without `type`"),
        (f"{SOFTMAX}  - type: lrn\n    c: 3\n    beta: x", 5, "not a number"),
        (f"{SOFTMAX}  - {{{CONVOLUTION}, kernel_size: [3, 11]}}", 3, "spans 11"),
        (f"{SOFTMAX}backends: numpy\ndevice: gpu", 2, "does not suit"),
        (f"{SOFTMAX}  - {{type: lrn, c: &n {list(range(1, 100))}, h: *n, w: *n}}", 3, "the limit"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_fault_is_named_with_its_file_and_line(matrix_of, text, line, words):
    with pytest.raises(BadInput, match=words) as refusal:
        matrix_of(text)
    assert f"config.yaml, line {line}: " in str(refusal.value)


@given(st.integers(0, len(SHIPPED)), st.integers(0, 20), st.text("[]{}:,-&*!|>'\"\n\0 0.ex~/"))
def test_a_damaged_config_is_expanded_or_refused(matrix_of, start, length, inserted):
    try:
        assert matrix_of(SHIPPED[:start] + inserted + SHIPPED[start + length :])
    except BadInput as refusal:
        assert refusal.place.line
