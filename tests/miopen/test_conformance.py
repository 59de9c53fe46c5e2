"""The backend, end to end, on the host double."""

from pathlib import Path

import pytest

from layermark.backends import backend_type
from layermark.core.result import Status
from layermark.layers import examples, network_examples
from tests.cuda.host_double import library_variables
from tests.cuda.refusals import cupy_refusal
from tests.in_process import assert_conforms, measure
from tests.miopen.refusals import miopen_refusal
from tests.study import CHECKOUT, rows_of

CONVOLUTION = "convolution n=2 c=3 h=5 w=6 num_output=4"


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_it_conforms(miopen, library, monkeypatch, layer):
    monkeypatch.setattr("layermark.backends.search._Search.fastest", lambda _, field: field[0])
    assert_conforms(miopen, layer, miopen_refusal)
    assert [each for each in library.objects.values() if "handle" not in each.kind] == []


def test_cupy_conforms_on_rocm(library):
    assert_conforms(backend_type("cupy")(), network_examples()[0], cupy_refusal)


@pytest.mark.parametrize("mode", ["forward", "backward_data"])
@pytest.mark.parametrize(
    ("layer", "layout"),
    [
        (f"{CONVOLUTION} kernel_size=3 stride=3 pad_end=0 pad_h=1", "nchw"),
        (f"{CONVOLUTION} kernel_size=2 stride=2 pad_w_end=1", "nchw"),
        ("pooling n=1 c=2 h=15 w=17 kernel_size_h=15 kernel_size_w=17", "nchw"),
        ("pooling n=1 c=2 d=3 h=5 w=17 kernel_size=3", "nchw"),
        ("pooling n=2 c=1 h=4 w=4 kernel_size=2", "nhwc"),
        ("lrn n=2 c=5", "nhwc"),
    ],
)
def test_a_case_just_within_a_limit_is_measured(miopen, layer, layout, mode):
    result = measure(miopen, layer, mode, layout=layout)
    assert result.status is Status.OK, result.reason


@pytest.mark.parametrize(
    ("layer", "mode", "words"),
    [
        (f"{CONVOLUTION} kernel_size=6 pad_h_end=1", "forward", "pads both ends alike"),
        ("pooling n=1 c=1 h=4 w=4 kernel_size=2 pad_end=2", "forward", "wholly in the padding"),
        ("lrn n=1 c=4", "backward_data", "reads past"),
    ],
)
def test_what_miopen_would_get_wrong_without_a_word_is_unsupported(miopen, layer, mode, words):
    result = measure(miopen, layer, mode)
    assert result.status is Status.UNSUPPORTED
    assert words in result.reason


@pytest.mark.parametrize("layer", ["pooling kernel_size=2", "lrn"])
def test_only_training_keeps_anything_for_the_backward_pass(miopen, layer):
    results = [
        measure(miopen, f"{layer} n=1 c=2 h=4 w=4", mode) for mode in ("inference", "forward")
    ]
    assert [bool(result.workspace_bytes) for result in results] == [False, True]


@pytest.mark.parametrize(
    ("n", "name"), [(1, "rocblas_gemm_ex"), (2, "rocblas_gemm_strided_batched_ex")]
)
def test_a_lone_product_is_not_run_as_a_batch(miopen, n, name):
    assert measure(miopen, f"matmul n={n} h=3 w=4 num_output=5").implementation == name


def test_rocblas_allocates_nothing_in_the_timed_call(miopen):
    result = measure(miopen, "matmul n=1 h=3 w=4 num_output=5", timed=True)
    assert {round(sample) for sample in result.rounds[0]} == {20}


@pytest.mark.parametrize("has_tf32", [False, True])
def test_f32_is_strict_whether_or_not_a_later_miopen_has_tf32(library, has_tf32):
    library.version, library.has_tf32 = (3, 5, 1), has_tf32
    miopen = backend_type("miopen")()
    for _ in range(2):
        assert measure(miopen, f"{CONVOLUTION} kernel_size=3").status is Status.OK
    assert library.refusals == ([] if has_tf32 else ["no such attribute"])


@pytest.mark.parametrize("name", ["MIOPEN_TF32_OVERRIDE", "NVIDIA_TF32_OVERRIDE"])
@pytest.mark.parametrize(
    ("value", "has_tf32", "is_refused"),
    [("1", True, True), ("ON", True, True), ("0", True, False), ("1", False, False)],
)
def test_f32_is_refused_where_a_variable_forces_tf32(
    library, monkeypatch, name, value, has_tf32, is_refused
):
    library.version, library.has_tf32 = (3, 5, 1), has_tf32
    monkeypatch.setenv(name, value)
    result = measure(backend_type("miopen")(), f"{CONVOLUTION} kernel_size=3")
    assert result.status is (Status.UNSUPPORTED if is_refused else Status.OK)


@pytest.fixture
def on_amd(study, tmp_path_factory):
    folders = f"{Path(__file__).parent / 'site'}:{CHECKOUT}"
    study.add_variables(PYTHONPATH=folders, **library_variables(tmp_path_factory))
    return study


def test_bench_chooses_it_and_takes_a_solvers_name(on_amd):
    solver = "ConvMPBidirectWinograd:3-3"
    flags = ("--mode=forward", "--rounds=1", "--csv", f"--algorithm={solver}")
    (row,) = rows_of(on_amd.layermark("bench", f"{CONVOLUTION} kernel_size=3", *flags)[0])
    assert (row["backend"], row["status"], row["implementation"]) == ("miopen", "ok", solver)


def test_doctor_names_the_card_and_the_versions(on_amd):
    output, _ = on_amd.layermark("doctor")
    assert "miopen: ready on host double (not a GPU) (miopen 3.5.0, rocblas 5.0.0" in output
    assert "cudnn: unavailable. this backend is for NVIDIA GPUs" in output
    assert "auto means miopen" in output
