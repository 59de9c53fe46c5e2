"""What is particular to oneDNN: its headers, and its choice of kernels."""

import shutil
from dataclasses import replace
from importlib.metadata import distributions, files

import pytest

from layermark.backends.onednn._api import DNNL, SINCE
from layermark.core.result import Status
from tests.headers import compile_errors
from tests.in_process import measure

CONVOLUTION = "convolution n=2 c=32 h=14 w=14 num_output=32 kernel_size=3 pad=1"
HEADERS = ["dnnl.h", "oneapi/dnnl/dnnl_graph.h"]
PASSES = ["forward", "backward_data", "backward_weights"]


def headers_of(wheel):
    """The folder of the dnnl.h that a wheel installs."""
    if not (shutil.which("g++") and any(distributions(name=wheel))):
        pytest.skip(f"needs g++ and the wheel {wheel}")
    return next(file for file in files(wheel) if file.match("include/dnnl.h")).locate().parent


def test_the_table_agrees_with_the_current_header(current_onednn):
    assert compile_errors(DNNL, HEADERS, [current_onednn / "include"]) == ""


def test_but_for_what_came_later_the_table_agrees_with_the_oldest_header():
    def is_old(text):
        return not any(symbol in text for symbol in SINCE)

    old = replace(
        DNNL,
        declarations=";".join(filter(is_old, DNNL.declarations.split(";"))),
        enums={
            enum: {name: value for name, value in members.items() if is_old(name)}
            for enum, members in DNNL.enums.items()
        },
    )
    assert compile_errors(old, HEADERS, [headers_of("onednn-devel-cpu-gomp")]) == ""


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "any"])
@pytest.mark.parametrize("mode", PASSES)
@pytest.mark.parametrize("layer", [CONVOLUTION, "fully_connected n=8 c=64 num_output=32"])
def test_no_layout_falls_into_a_reference_kernel(onednn, layer, mode, layout):
    result = measure(onednn, layer, mode, layout=layout)
    assert result.status is Status.OK
    assert "ref" not in result.implementation
    assert "reference_kernel" not in result.flags


def test_an_implementation_can_be_named_and_a_reference_one_is_flagged(onednn):
    result = measure(onednn, CONVOLUTION, algorithm="ref:any")
    assert result.implementation == "ref:any"
    assert "reference_kernel" in result.flags


def test_an_unknown_implementation_is_answered_with_those_that_exist(onednn):
    result = measure(onednn, CONVOLUTION, algorithm="winograd")
    assert result.status is Status.UNSUPPORTED
    assert "ref:any" in result.reason


def test_a_later_round_times_what_the_first_one_did(onednn):
    first = measure(onednn, CONVOLUTION, algorithm="ref:any")
    assert measure(onednn, CONVOLUTION, earlier=first).implementation == "ref:any"


def test_a_workspace_limit_is_kept(onednn):
    assert measure(onednn, CONVOLUTION).workspace_bytes > 0
    assert measure(onednn, CONVOLUTION, workspace_limit=0).workspace_bytes == 0


@pytest.mark.parametrize(
    ("layer", "flag"),
    [("dropout n=4 c=9", "no_rng"), ("batchnorm n=4 c=9", "no_running_statistics")],
)
def test_a_call_that_does_less_than_the_layer_is_flagged(onednn, layer, flag):
    assert flag in measure(onednn, layer).flags
    assert flag not in measure(onednn, layer, "inference").flags


def test_the_heuristic_is_the_first_that_the_library_lists(onednn):
    listed = measure(onednn, CONVOLUTION, algorithm="winograd").reason.partition("it has ")[2]
    assert listed.startswith(measure(onednn, CONVOLUTION, algorithm="heuristic").implementation)


def test_dnnmarks_algorithms_are_not_passed_off_as_onednns(onednn):
    result = measure(onednn, CONVOLUTION, algorithm="dnnmark")
    assert (result.status, "cudnn" in result.reason) == (Status.UNSUPPORTED, True)


def test_more_post_ops_than_it_can_chain_are_no_lack_of_memory(onednn):
    layers = (f"eltwise n=1 c=4 eltwise_mode=prod num_inputs={count}" for count in (34, 35))
    assert [measure(onednn, each).status for each in layers] == [Status.OK, Status.UNSUPPORTED]
