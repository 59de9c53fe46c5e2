"""Finding the library, and what is said when it is not there."""

import subprocess
from contextlib import closing

import pytest

from layermark.backends import backend_type
from layermark.config.keys import load_config
from layermark.config.matrix import expand
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from layermark.devices.native import override_variable
from layermark.measure.process import Worker
from layermark.measure.protocol import Task
from layermark.pipeline.site import Site
from layermark.store.stack import software

VARIABLE = override_variable("libxsmm")

pytestmark = pytest.mark.usefixtures("libxsmm")  # which loads it first, unpinned


def test_it_is_found_in_the_active_conda_environment(xsmm_home, monkeypatch):
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(xsmm_home))
    path = (xsmm_home / "lib/libxsmm.so.1").resolve()
    assert backend_type("libxsmm")().libraries == {"libxsmm": ("1.17.0", str(path))}


def test_a_missing_library_says_what_to_install(xsmm_home, monkeypatch):
    monkeypatch.setenv(VARIABLE, "absent.so")
    with pytest.raises(Unavailable, match=rf"absent.so.*conda-forge libxsmm=1.17.*{VARIABLE}"):
        backend_type("libxsmm")()


def test_version_2_says_what_to_install(xsmm_home, monkeypatch, tmp_path):
    library = tmp_path / "libxsmm.so.2.0.0"
    source = b".globl libxsmm_init\nlibxsmm_init: ret\n"
    subprocess.run(["as", "-o", "init.o"], input=source, cwd=tmp_path, check=True)
    subprocess.run(["ld", "-shared", "-o", library, "init.o"], cwd=tmp_path, check=True)
    monkeypatch.setenv(VARIABLE, str(library))
    with pytest.raises(Unavailable, match=r"so.2.0.0 is not .*2.0 has no layers.*libxsmm=1.17"):
        backend_type("libxsmm")()


def test_a_worker_obeys_the_config_and_the_environment(xsmm_home, study):
    """One test, since a worker is slow to start."""
    pooling = {"type": "pooling", "c": 64, "h": 6, "w": 5, "kernel_size": 2, "input_halo": 1}
    libraries = {"libxsmm": str(xsmm_home / "lib/libxsmm.so.1")}
    study.configure(backends="libxsmm", layers=[pooling], libraries=libraries, threads=[1, 2])
    config = load_config([], {}, study.folder / "config/config.yaml")
    site = Site(config, on_cluster=False, under_conda=False)
    one, two = expand(config.entries, config.axes, site.automatic)
    variables = site.variables | {"LIBXSMM_TARGET": "hsw", "OMP_THREAD_LIMIT": "1"}
    with closing(Worker(Contender("libxsmm"), "cpu", 2, variables)) as worker:
        alone, short = (worker.begin(Task(run, timing="once"), 60) for run in (one, two))
    assert (one.case.layer.input_halo_w, alone.status) == (1, Status.OK)
    assert (alone.implementation, "reference_kernel" in alone.flags) == ("blocked32:hsw", True)
    assert software(worker.stack()) == {"libxsmm": "1.17.0", "LIBXSMM_TARGET": "hsw"}
    assert (short.status, "grants 1 of 2 threads" in short.reason) == (Status.UNSUPPORTED, True)
