import os
import platform
from pathlib import Path

import pytest
from hypothesis import settings

from layermark.backends import backend_type
from tests.study import StudyFolder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would skip")


def pytest_configure(config):
    config.option.markexpr = config.option.markexpr or "not (gpu or amd_gpu or rocm)"
    # For each process that starts from here on: a thread that spins takes another test's core.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def _refuse_skip(config, report):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"--no-skips: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip(collector.config, (yield))


@pytest.fixture(autouse=True)
def no_terminal_width(monkeypatch):
    """Pytest's readline exports COLUMNS to xdist's workers, which would wrap every summary."""
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture(autouse=True)
def private_locks(tmp_path, monkeypatch):
    """Tests run side by side, and must not wait for each other or for a real measurement."""
    monkeypatch.setenv("LAYERMARK_LOCK_DIR", str(tmp_path))


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("LAYERMARK_TEST_DATA")
    if not folder:
        pytest.skip("set LAYERMARK_TEST_DATA to the folder that holds DNNMark's own files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def onednn():
    if platform.machine() != "x86_64":
        pytest.skip("oneDNN's wheel is built for x86-64 only")
    return backend_type("onednn")()


@pytest.fixture
def study(tmp_path, private_locks):
    return StudyFolder(tmp_path / "a study's folder")
