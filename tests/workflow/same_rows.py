"""The verified rows of the smoke study, which every way of running it must come to."""

import fcntl
import os

from tests.study import CHECKOUT, StudyFolder

SMOKE = CHECKOUT / "config/smoke.yaml"
_COLUMNS = ("case", "name", "count", "backend", "device", "threads", "cache", "algorithm", "repro")


def configure_smoke(study):
    (study.folder / "config/config.yaml").write_text(f"device: cpu\n{SMOKE.read_text()}")
    study.results = study.folder / "results/smoke"


def verified(rows):
    return sorted(tuple(map(row.get, _COLUMNS)) for row in rows if row["status"] == "ok")


def verified_locally(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # the workers share one run
    with (folder / "smoke.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        study = StudyFolder(folder / "smoke")
        configure_smoke(study)
        if not (study.results / "results.csv").exists():
            study.run("results/smoke/results.csv")
    assert len(verified(study.rows())) == len(study.rows()) > 20
    return verified(study.rows())
