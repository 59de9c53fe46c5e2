"""The find step, and the solvers that it offers to the race."""

import pytest

from layermark.backends import backend_type
from layermark.backends.miopen._solvers import TO_STRING
from layermark.core.result import Status
from tests.in_process import measure
from tests.miopen import double

LAYER = "convolution n=2 c=3 h=5 w=6 num_output=4 kernel_size=3"
WINOGRAD = "ConvMPBidirectWinograd:3-3"


@pytest.mark.parametrize(
    ("options", "name", "workspace_kib", "finds"),
    [
        ({}, WINOGRAD, 64, 1),
        ({"workspace_limit": 16 << 10}, "GemmFwdRest", 16, 1),
        ({"workspace_limit": 0}, "ConvDirectNaiveConvFwd", 0, 1),
        ({"algorithm": "heuristic"}, "GemmFwdRest", 16, 0),
        ({"algorithm": "gemm"}, "GemmFwdRest", 16, 1),
        ({"algorithm": "gemmfwdrest"}, "GemmFwdRest", 16, 0),
        ({"algorithm": WINOGRAD.lower()}, WINOGRAD, 64, 1),
    ],
)
def test_what_runs_and_whether_it_takes_a_find(
    miopen, library, options, name, workspace_kib, finds
):
    result = measure(miopen, LAYER, **options)
    assert (result.status, result.implementation) == (Status.OK, name)
    assert (result.workspace_bytes, library.finds) == (workspace_kib << 10, finds)
    assert ("reference_kernel" in result.flags) == ("Naive" in name)


@pytest.mark.parametrize("mode", ["forward", "backward_data", "backward_weights"])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_find_step_records_the_problem_that_is_then_run(miopen, library, mode, layout):
    result = measure(miopen, LAYER, mode, layout=layout)
    (found,) = library.database.values()
    assert result.implementation == miopen._native.solver_name(found[0])


def test_the_find_step_has_room_for_a_solver_that_miopen_forgets_to_count(miopen, library):
    assert measure(miopen, f"{LAYER} dilation_w=2 stride=2").status is Status.OK
    assert len(library.database) == 1


@pytest.mark.parametrize("forgets", [False, True])
def test_a_later_round_finds_again_only_on_a_host_that_has_no_record(miopen, library, forgets):
    first = measure(miopen, LAYER)
    if forgets:
        library.database.clear()
    second = measure(miopen, LAYER, earlier=first)
    assert (second.implementation, library.finds) == (WINOGRAD, 1 + forgets)


def test_a_solver_that_is_wrong_cannot_win(miopen, library):
    library.faulty_solver = 68
    result = measure(miopen, LAYER)
    assert (result.implementation, result.flags) == ("GemmFwdRest", ("faster_was_wrong",))
    assert f"{WINOGRAD} was wrong" in result.reason


def test_a_find_mode_that_the_user_has_set_stands(miopen, monkeypatch):
    monkeypatch.setenv("MIOPEN_FIND_MODE", "DYNAMIC_HYBRID")
    assert measure(miopen, LAYER).implementation == "GemmFwdRest"


def test_a_family_that_does_not_apply_is_answered_with_those_that_do(miopen):
    result = measure(miopen, LAYER, algorithm="implicit_gemm")
    assert result.status is Status.UNSUPPORTED
    assert result.reason.endswith("it has winograd, gemm, direct")


def test_a_build_that_hides_the_names_gives_numbers(library, monkeypatch):
    monkeypatch.delitem(double.FUNCTIONS, TO_STRING)
    assert measure(backend_type("miopen")(), LAYER).implementation == "solver_68"
