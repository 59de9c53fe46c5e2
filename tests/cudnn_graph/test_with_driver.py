"""With a stub of the driver, cuDNN also lists and compiles the engines that it generates."""

import json
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.devices.native import override_variable
from layermark.layers import parse_layer
from tests.cuda import wheels
from tests.cuda.host_double import double_environment
from tests.cudnn_graph.listing import RESNET, forms, plans

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def seen(frontend_wheels, test_data, tmp_path_factory):
    driver = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    environment = os.environ | double_environment(tmp_path_factory)
    variable = override_variable("cudnn")
    command = ["g++", "-shared", "-fPIC", *(f"-isystem{each}" for each in wheels.include_dirs())]
    command += [HERE / "driver.cpp", "-o", driver, "-Wl,-soname,libcuda.so.1,--no-as-needed"]
    subprocess.run([*command, environment[variable], "-ldl"], check=True)
    done = subprocess.run(
        [sys.executable, "-m", "tests.cudnn_graph.with_driver", test_data],
        env=environment | {variable: str(driver), "LD_LIBRARY_PATH": str(driver.parent)},
        cwd=HERE.parents[1],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)


def test_real_plans_are_compiled_and_launched_on_the_right_buffers(seen):
    assert [result[:2] for result in seen["measured"]] == [["ok", ""]] * 10
    names = [re.sub(r"eng\d+(_k\d+=\d+)*", "plan", result[2]) for result in seen["measured"]]
    assert names == ["plan"] * 2 + ["plan+db", "plan+bias", "matmul:plan", "plan+db"] + ["plan"] * 4


def test_cudnn_has_no_matmul_in_strict_f32(seen):
    assert seen["strict_matmul"].endswith("that keeps to f32")


def test_a_launch_that_cudnn_refuses_is_unsupported(seen):
    status, reason = seen["refused"]
    assert status == "unsupported"
    assert reason.endswith("CUDNN_STATUS_NOT_SUPPORTED")


def test_the_double_pretends_no_plan_where_cudnn_has_none(seen):
    assert len(seen["pretences"]) > 50
    assert [graph for graph, is_real in seen["pretences"].items() if not is_real] == []


def test_an_activation_is_cut_into_rows_whatever_its_channels(seen):
    assert seen["rows"] == [[64, True], [64, True], [1001, True]]


def test_the_untuned_engine_is_flagged_where_a_form_has_no_other(seen):
    assert seen["untuned"] == {"nchw": True, "nhwc": False}


def test_names_are_the_same_in_another_process(seen, deviceless):
    (form,) = forms(Case(parse_layer(RESNET), Mode.FORWARD))
    here = [plan.name for plan in plans(deviceless, form.graph, Precision.F16)]
    assert [name for name in seen["names"] if name in here] == here


def test_the_libraries_are_recorded_and_pytorch_is_left_alone(seen):
    libraries = {"cudnn": "cudnn-cu13", "cudnn_frontend": "cudnn-frontend", "nvrtc": "cuda-nvrtc"}
    libraries["cublaslt"] = "cublas"
    for name, wheel in libraries.items():
        version, path = seen["libraries"][name]
        assert f"{metadata.version(f'nvidia-{wheel}')}.".startswith(f"{version}.")
        assert Path(path).is_file()
    assert not seen["imported_torch"]
