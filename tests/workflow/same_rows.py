"""The verified rows of the smoke study, which every way of running it must come to."""

import fcntl
import os

from tests.study import CHECKOUT, StudyFolder

SMOKE = CHECKOUT / "config/smoke.yaml"
_COLUMNS = ("case", "name", "count", "backend", "device", "threads", "cache", "algorithm", "repro")


def configure_smoke(study):
    """Its forward passes: how a study is run has no bearing on the others."""
    text = f"device: cpu\nmodes: forward\n{SMOKE.read_text()}"
    (study.folder / "config/config.yaml").write_text(text)
    study.results = study.folder / "results/smoke"


def verified(rows):
    """But for instancenorm, which conda's oneDNN has and PyPI's lacks."""
    timed = (row for row in rows if row["status"] == "ok" and row["layer"] != "instancenorm")
    return sorted(tuple(map(row.get, _COLUMNS)) for row in timed)


def local_rows(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # the workers share one run
    with (folder / "smoke.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        study = StudyFolder(folder / "smoke")
        study.results = study.folder / "results/smoke"
        if not (study.results / "results.csv").exists():
            study.tabulate("--configfile", SMOKE, "--config", "device=cpu")
    return study.rows()


def verified_locally(tmp_path_factory):
    rows = verified(row for row in local_rows(tmp_path_factory) if row["mode"] == "forward")
    assert len(rows) >= 10
    return rows
