"""Which hosts the backend runs on, what it tells the others, and the GPU as a device on ROCm."""

import os
import re
import shutil
import sys
import tomllib

import pytest
import yaml

from layermark.backends import backend_type
from layermark.backends.miopen import _libraries
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.devices.gpu import Gpu
from layermark.devices.native import load, override_variable
from layermark.measure import selection
from layermark.measure.environment import tuning_variables
from layermark.measure.worker import describe
from layermark.store import stack
from tests.in_process import measure
from tests.study import CHECKOUT


def test_without_cupy_the_advice_is_for_rocm(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(Unavailable, match=r"CuPy cannot be loaded.*install ROCm 7") as refusal:
        backend_type("miopen")()
    assert "CUDA" not in str(refusal.value)


def test_it_is_unavailable_on_an_nvidia_host(machine):
    with pytest.raises(Unavailable, match=r"is for AMD GPUs.*CuPy here is for NVIDIA's CUDA"):
        backend_type("miopen")()


@pytest.mark.parametrize("name", ["cudnn", "cudnn_graph"])
def test_nvidias_backends_are_unavailable_on_an_amd_host(library, name):
    with pytest.raises(Unavailable, match=r"is for NVIDIA GPUs.*CuPy here is for AMD's ROCm"):
        backend_type(name)()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hip_version": 60443484}, "the host has ROCm 6, but ROCm 7 is needed"),
        ({"hip_version": 80000000}, "the host has ROCm 8, but ROCm 7 is needed"),
        ({"version": (3, 4, 0)}, "is MIOpen 3.4.0, but ROCm 7 is needed"),
    ],
)
def test_another_rocm_than_the_pinned_one_is_unavailable(library, change, words):
    vars(library).update(change)
    with pytest.raises(Unavailable, match=words):
        backend_type("miopen")()


@pytest.mark.parametrize("name", ["miopen", "cupy"])
def test_without_hipcc_on_the_path_it_is_unavailable(library, monkeypatch, tmp_path, name):
    monkeypatch.setattr("layermark.devices.gpu.which", shutil.which)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="needs hipcc"):
        backend_type(name)()
    (tmp_path / "hipcc").touch(0o755)
    backend_type(name)()


def test_the_env_and_the_extra_pin_the_rocm_that_is_checked():
    *conda, pip = yaml.safe_load((CHECKOUT / "envs/rocm.yaml").read_text())["dependencies"]
    assert [each for each in conda if not re.fullmatch(r"\w+=\d+(\.\d+)+", each)] == []
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    for (wheel,) in (pip["pip"], project["optional-dependencies"]["rocm"]):
        assert wheel.startswith(f"cupy-rocm-{_libraries.ROCM_SERIES}-")


@pytest.mark.parametrize("variable", ["ROCM_HOME", "ROCM_PATH"])
def test_miopen_is_looked_for_in_rocms_folder(library, monkeypatch, tmp_path, variable):
    for name in ("ROCM_HOME", override_variable("miopen")):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_libraries, "load", load)
    monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libMIOpen.so.1").touch()
    with pytest.raises(Unavailable, match=rf"{tmp_path}/lib/libMIOpen.*install ROCm.*_MIOPEN_"):
        backend_type("miopen")()


def test_an_amd_card_goes_by_its_architecture_and_has_no_sensors(library, machine):
    gpu = Gpu(0)
    described = gpu.describe()
    assert (described["model"], list(described["nvml"])) == ("gfx90a", ["unavailable"])
    assert gpu.free_bytes() == machine.cards[0]["totalGlobalMem"] - (512 << 20)


def test_a_stack_records_what_steers_miopen(miopen, monkeypatch):
    monkeypatch.setenv("MIOPEN_FIND_MODE", "FAST")
    assert tuning_variables(Contender("miopen"), os.environ)["MIOPEN_FIND_MODE"] == "FAST"
    described = describe(miopen) | {"variables": {}}
    assert set(stack.software(described)) == {"miopen", "rocblas", "cupy", "hip"}


@pytest.mark.parametrize(("cache", "flags"), [("cold", ()), ("hot", ("no_graph",))])
def test_the_timer_reads_the_kernels_time_with_no_graph_or_fence(miopen, machine, cache, flags):
    result = measure(miopen, "softmax n=2 c=8", timed=True, cache=cache)
    assert ({round(sample) for sample in result.rounds[0]}, result.flags) == ({20}, flags)
    assert not {"graph", "upload"} & set(machine.queued)


@pytest.fixture
def host(tmp_path, monkeypatch):
    def equip(simd_counts, has_driver=True, has_nvidia=False):
        for number, simds in enumerate(simd_counts):
            (node := tmp_path / str(number)).mkdir()
            if simds is None:
                (node / "properties").mkdir()  # cannot be read
            else:
                (node / "properties").write_text(f"cpu_cores_count 8\nsimd_count {simds}\n")
        monkeypatch.setattr(selection, "_AMD_NODES", tmp_path)
        monkeypatch.setattr(selection, "_AMD_DRIVER", tmp_path / ("0" if has_driver else "absent"))
        monkeypatch.setattr(selection, "has_nvidia_gpu", lambda: has_nvidia)

    return equip


@pytest.mark.parametrize(
    ("equipment", "backend"),
    [
        (([0, 416],), "miopen"),
        (([0, None, 416],), "miopen"),
        (([0, None],), None),
        (([0, 416], False), None),
        (([0, 4], True, True), "cudnn"),
    ],
)
def test_auto_follows_the_hosts_gpu(host, equipment, backend):
    host(*equipment)
    assert selection.gpu_backend() == backend
    assert selection.automatic_backend(lambda *_: {}, None) == (backend or "onednn")
    assert selection.automatic_backend(lambda *_: {}, "gpu") == (backend or "cudnn")
    assert selection.automatic_backend(lambda *_: {}, "cpu") == "onednn"


def test_an_amd_gpu_without_rocm_is_passed_over_aloud(host, monkeypatch):
    def probe(contender, device):
        if contender.backend == "miopen":
            raise Unavailable("no ROCm")

    host([0, 416])
    monkeypatch.setattr(selection, "warn", (warnings := []).append)
    assert selection.automatic_backend(probe, None) == "onednn"
    assert warnings == ["there is an AMD GPU, but the CPU will be measured instead. no ROCm"]
