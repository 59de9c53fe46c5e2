"""`--sdm conda`, with a real conda."""

import json
import platform
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.study import CHECKOUT
from tests.workflow.same_rows import configure_smoke, verified, verified_locally

ENVIRONMENTS = sorted(CHECKOUT.glob("envs/*.yaml"))


@pytest.fixture(autouse=True)
def needs_conda():
    if platform.machine() != "x86_64":
        pytest.skip("the environments are pinned for x86-64")
    if not shutil.which("conda"):
        pytest.skip("needs conda on PATH")


def succeeds(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("file", ENVIRONMENTS, ids=lambda file: file.stem)
def test_each_environment_solves_to_exactly_its_versions(file, tmp_path):
    listed = yaml.safe_load(file.read_text())
    assert listed["channels"] == ["conda-forge"]
    specs = [each for each in listed["dependencies"] if isinstance(each, str)]
    options = ("--dry-run", "--json", "--override-channels", "--channel", "conda-forge")
    solution = json.loads(succeeds("conda", "create", "--prefix", tmp_path / "e", *options, *specs))
    solved = {each["name"]: each["version"] for each in solution["actions"]["LINK"]}
    assert {tuple(spec.split("=")[:2]) for spec in specs} <= solved.items()
    for section in (each for each in listed["dependencies"] if each not in specs):
        target = ("--python-version", solved["python"], "--target", tmp_path, "--only-binary=:all:")
        succeeds(sys.executable, "-m", "pip", "install", "--dry-run", *target, *section["pip"])


def stacks(study):
    return json.loads((study.results / "machine.json").read_text())["stacks"]


def test_jobs_run_in_their_own_environments(study, onednn, tmp_path_factory):
    expected = verified_locally(tmp_path_factory)
    prefix = tmp_path_factory.mktemp("environments")
    conda = ("--sdm", "conda", "--conda-prefix", prefix)
    # Both ways in which the outer Python's packages could get in. Each leaves a mark there.
    leak = f"import sys\nif sys.prefix.startswith({str(prefix)!r}): open('leaked', 'w')"
    for folder, name in (
        ("lib", "sitecustomize"),
        ("lib/python3.12/site-packages", "usercustomize"),
    ):
        (study.folder / folder).mkdir(parents=True, exist_ok=True)
        (study.folder / folder / f"{name}.py").write_text(leak)
    study.add_variables(PYTHONPATH=study.folder / "lib", PYTHONUSERBASE=study.folder)

    configure_smoke(study)
    printed = study.run(
        "results/smoke/results.csv", *conda, "--conda-not-block-search-path-envvars"
    )
    assert "The backend `auto` is onednn" in printed
    assert verified(study.rows()) == expected
    assert not (study.folder / "leaked").exists()
    (stack,) = stacks(study)
    (made,) = (path for path in prefix.iterdir() if path.is_dir())
    assert stack["python"]["path"] == f"{made}/bin/python"
    assert stack["libraries"]["onednn"]["version"] == "3.13.4"
    assert list(made.glob("lib/libxsmm.so*"))

    # Another oneDNN, in an environment that exists already, needs a label of its own.
    other = tmp_path_factory.mktemp("other")
    (other / "conda-meta").mkdir()
    (other / "conda-meta/history").touch()
    (other / "bin").mkdir()
    (other / "bin/python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    (other / "bin/python").chmod(0o755)
    study.configure([2], backends=["onednn", "numpy"], environments={"onednn": str(other)})
    printed = study.run(*conda, "--config", "label=smoke", "backends=onednn", status=1)
    assert f"onednn was 3.13.4 and is {onednn.libraries['onednn'].version}" in printed
    study.results = study.folder / "results/local"
    study.tabulate(*conda)
    assert {stack["backend"]: stack["python"]["path"] for stack in stacks(study)} == {
        "onednn": sys.executable,
        "numpy": f"{made}/bin/python",
    }
