"""Choosing a convolution algorithm. Times and workspaces are those of double/convolution.cpp."""

from contextlib import ExitStack

import pytest

from layermark.backends.cudnn._api import ALGORITHMS, CUDNN
from layermark.backends.kernel import Allowance, Request
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case, Options
from layermark.core.result import Status
from layermark.layers import parse_layer
from layermark.verify.inputs import make_inputs
from tests.in_process import measure

LAYER = "convolution n=2 c=3 h=6 w=5 num_output=4 kernel_size=3 pad=1"
STRIDED = f"{LAYER} stride=2"
MIB = 1 << 20
WINOGRAD = CUDNN.enums["cudnnConvolutionFwdAlgo_t"]["CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD"]


def chosen(result):
    assert result.status is Status.OK, result.reason
    return result.implementation, result.workspace_bytes / MIB


@pytest.mark.parametrize(
    ("layer", "mode", "precision", "expected"),
    [
        (LAYER, "forward", "f32", ("winograd", 4)),
        (LAYER, "forward", "tf32", ("winograd_nonfused:tensor_op", 6)),
        (LAYER, "forward", "bf16", ("implicit_precomp_gemm:tensor_op", 2)),
        (LAYER, "backward_data", "f32", ("winograd", 4)),
        (LAYER, "backward_weights", "f32", ("winograd_nonfused", 3)),
        (STRIDED, "forward", "f32", ("implicit_precomp_gemm", 1)),
        (STRIDED, "backward_data", "f16", ("algo_1:tensor_op", 2)),
        (STRIDED, "backward_weights", "f16", ("algo_1:tensor_op", 2)),
    ],
)
def test_the_fastest_wins(cudnn, layer, mode, precision, expected):
    assert chosen(measure(cudnn, layer, mode, precision)) == expected


def test_what_is_timed_is_what_was_chosen(cudnn):
    assert measure(cudnn, LAYER, precision="f16").rounds == ((20 + 400 / 2,),)


def test_building_one_kernel_does_not_change_the_arithmetic_of_another(cudnn):
    case = Case(parse_layer(LAYER), Mode.FORWARD, Precision.F16)
    with ExitStack() as cleanup:
        request = Request(case, Options("gpu", "cold"), make_inputs(case), cleanup)
        offered = {each.implementation: each for each in cudnn.candidates(request)}
        names = ("winograd_nonfused:tensor_op", "winograd_nonfused:default_math")
        kernels = [offered[name].build(cleanup) for name in names]
        samples = [cudnn.device.sampler(each.run, cold=True).take(1)[0] for each in kernels]
    assert [each.microseconds for each in samples] == pytest.approx([20 + 400 / 2, 20 + 400])


def test_f32_stays_strict_when_the_heuristic_reports_default_math(cudnn, machine):
    machine.switch("hides_fma").value = True
    assert chosen(measure(cudnn, LAYER)) == ("winograd", 4)


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_later_round_runs_the_same_algorithm_without_a_search(cudnn, machine, precision):
    first = measure(cudnn, LAYER, precision=precision, workspace_limit=2 * MIB)
    machine.queued.clear()
    second = measure(cudnn, LAYER, precision=precision, earlier=first)
    assert chosen(second) == chosen(first)
    assert machine.queued.count("event") == 2


@pytest.mark.parametrize(
    ("limit", "precision", "expected"),
    [
        (0, "f32", ("implicit_gemm", 0)),
        (4 * MIB - 1, "f32", ("winograd_nonfused", 3)),
        (4 * MIB, "f32", ("winograd", 4)),
        (MIB, "f16", ("implicit_precomp_gemm:default_math", 1)),
        (2 * MIB, "f16", ("implicit_precomp_gemm:tensor_op", 2)),
    ],
)
def test_the_workspace_limit_is_kept(cudnn, limit, precision, expected):
    assert chosen(measure(cudnn, LAYER, precision=precision, workspace_limit=limit)) == expected


@pytest.mark.parametrize(
    ("mode", "direction", "never_implemented"),
    [
        ("forward", "FWD", {"direct"}),
        ("backward_data", "BWD_DATA", set()),
        ("backward_weights", "BWD_FILTER", {"winograd"}),
    ],
)
def test_every_algorithm_can_be_named(cudnn, mode, direction, never_implemented):
    names = ALGORITHMS[direction]
    ran = {name: measure(cudnn, LAYER, mode, algorithm=name).implementation for name in names}
    assert ran == {name: "" if name in never_implemented else name for name in names}


def test_a_named_algorithm_runs_in_its_fastest_form(cudnn):
    result = measure(cudnn, LAYER, precision="f16", algorithm="implicit_precomp_gemm")
    assert chosen(result) == ("implicit_precomp_gemm:tensor_op", 2)


def test_one_form_of_an_algorithm_can_be_named(cudnn):
    name = "implicit_precomp_gemm:default_math"
    assert chosen(measure(cudnn, LAYER, precision="f16", algorithm=name)) == (name, 1)


@pytest.mark.parametrize(
    ("precision", "limit", "expected"),
    [
        ("f32", None, ("implicit_precomp_gemm", 1)),
        ("tf32", None, ("implicit_precomp_gemm:tensor_op", 2)),
        ("f16", MIB, ("implicit_gemm:default_math", 0)),
    ],
)
def test_the_heuristic_is_the_librarys_first_choice_that_fits(cudnn, precision, limit, expected):
    options = {"algorithm": "heuristic", "workspace_limit": limit}
    assert chosen(measure(cudnn, LAYER, precision=precision, **options)) == expected


def test_a_wrong_first_choice_is_not_replaced_by_the_second(cudnn, machine):
    machine.switch("faulty_algorithm").value = 1
    result = measure(cudnn, LAYER, algorithm="heuristic")
    assert (result.status, result.implementation) == (Status.WRONG, "implicit_precomp_gemm")


@pytest.mark.parametrize(
    ("mode", "name", "deterministic"),
    [
        ("forward", "implicit_gemm", True),
        ("backward_data", "algo_0", False),
        ("backward_weights", "algo_0", False),
    ],
)
def test_dnnmark_ran_the_first_of_each_enum(cudnn, mode, name, deterministic):
    result = measure(cudnn, LAYER, mode, algorithm="dnnmark")
    assert (chosen(result), result.deterministic) == ((name, 0), deterministic)


def test_an_algorithm_that_the_fused_call_refuses_leaves_the_race(cudnn):
    assert chosen(measure(cudnn, f"{LAYER} fuse=relu")) == ("winograd_nonfused", 3 + 1 / 16)
    result = measure(cudnn, f"{LAYER} fuse=relu", algorithm="winograd")
    assert result.status is Status.UNSUPPORTED


@pytest.mark.parametrize(("limit", "size"), [(None, 64 << 10), (1000, 1000)])
def test_the_fused_call_has_workspace_where_the_plain_one_needs_none(cudnn, limit, size):
    result = measure(cudnn, f"{LAYER} fuse=relu", algorithm="implicit_gemm", workspace_limit=limit)
    assert chosen(result) == ("implicit_gemm", size / MIB)


@pytest.mark.parametrize("mode", ["forward", "backward_data", "backward_weights"])
def test_winograd_for_5x5_filters_is_refused_in_f32_alone(cudnn, mode):
    layer, named = LAYER.replace("size=3", "size=5"), {"algorithm": "winograd_nonfused"}
    result = measure(cudnn, layer, mode, **named)
    assert (result.status, "13x13 tiles" in result.reason) == (Status.UNSUPPORTED, True)
    assert chosen(measure(cudnn, layer, mode, "f16", **named))[0] == "winograd_nonfused:tensor_op"
    searched = measure(cudnn, layer, mode)
    assert (chosen(searched)[1], searched.flags) == (1, ())


def test_only_winograd_with_large_tiles_has_an_allowance(cudnn):
    assert allowances(cudnn, LAYER) == {"winograd_nonfused": Allowance.WINOGRAD_LARGE_TILES}


def allowances(backend, layer):
    """Of the kernels of a forward pass in f32 that declare one."""
    case = Case(parse_layer(layer), Mode.FORWARD)
    with ExitStack() as cleanup:
        request = Request(case, Options("gpu", "cold"), make_inputs(case), cleanup)
        kernels = [each.build(cleanup) for each in backend.candidates(request)]
    return {each.implementation: each.allowance for each in kernels if each.allowance}


@pytest.mark.parametrize(("keys", "status"), [("", Status.OK), ("bias=true", Status.UNSUPPORTED)])
def test_a_bias_in_int8_has_one_algorithm(cudnn, keys, status):
    layer = f"fully_connected n=2 c=8 num_output=4 {keys}"
    assert measure(cudnn, layer, precision="int8", algorithm="implicit_gemm").status is status


def test_an_algorithm_that_does_not_suit_is_refused_with_those_that_do(cudnn):
    result = measure(cudnn, STRIDED, algorithm="fft")
    assert result.status is Status.UNSUPPORTED
    assert "'fft'" in result.reason
    assert "implicit_precomp_gemm, implicit_gemm, gemm" in result.reason


def test_a_wrong_fastest_algorithm_is_passed_over_and_flagged(cudnn, machine):
    machine.switch("faulty_algorithm").value = WINOGRAD
    result = measure(cudnn, LAYER)
    assert chosen(result) == ("winograd_nonfused", 3)
    assert "faster_was_wrong" in result.flags
    assert result.reason.startswith("winograd was wrong")


def test_a_wrong_named_algorithm_is_wrong(cudnn, machine):
    machine.switch("faulty_algorithm").value = WINOGRAD
    result = measure(cudnn, LAYER, algorithm="winograd")
    assert (result.status, result.implementation) == (Status.WRONG, "winograd")


@pytest.mark.parametrize(
    ("status", "name"),
    [
        (2000, "BAD_PARAM"),
        (3005, "INCOMPATIBLE_CUDA_DRIVER"),
        (3006, "INCOMPATIBLE_CUDART"),
        (3008, "RUNTIME_PREREQUISITE_MISSING"),
        (3009, "SUBLIBRARY_UNAVAILABLE"),
    ],
)
def test_a_mistake_or_a_broken_installation_is_not_taken_for_an_unsupported_algorithm(
    cudnn, machine, status, name
):
    machine.switch("refusal").value = status
    with pytest.raises(RuntimeError, match=f"WorkspaceSize: CUDNN_STATUS_.*{name}"):
        measure(cudnn, LAYER)


@pytest.mark.parametrize("status", [3002, 3003, 3007, 3010])
def test_any_kind_of_not_supported_rules_out_only_that_algorithm(cudnn, machine, status):
    machine.switch("refusal").value = status
    assert chosen(measure(cudnn, STRIDED)) == ("implicit_precomp_gemm", 1)
