"""The package as pip installs it, away from the checkout and with only its base dependencies."""

import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.study import CHECKOUT, rows_of
from tests.workflow.same_rows import configure_smoke, verified, verified_locally

OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")


def wheel(folder):
    pip = (sys.executable, "-m", "pip")
    subprocess.run([*pip, "wheel", *OFFLINE, "--wheel-dir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def repository(folder):
    """Of the files as they are now, committed or not."""
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    git = (
        "git",
        "-C",
        folder,
        "--work-tree",
        CHECKOUT,
        "-c",
        "user.name=test",
        "-c",
        "user.email=",
    )
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--message=test"], check=True)
    return f"git+{folder.as_uri()}"


def link_dependencies(requirements, site, extras=(), linked=None):
    """Lends an environment our copies of these and of what they require, and nothing else."""
    linked = set() if linked is None else linked
    for each in map(Requirement, requirements):
        applies = not each.marker or any(each.marker.evaluate({"extra": e}) for e in ("", *extras))
        if applies and (key := (each.name, *sorted(each.extras))) not in linked:
            linked.add(key)
            installed = metadata.distribution(each.name)
            for file in installed.files:
                top = Path(
                    os.path.normpath(site / (file if file.parts[0] == ".." else file.parts[0]))
                )
                if not top.exists() and top.parent.is_dir():
                    top.symlink_to(installed.locate_file(os.path.relpath(top, site)))
            link_dependencies(installed.requires or (), site, each.extras, linked)


def install(source, prefix):
    """Into a new environment. Gives its site-packages."""
    venv.create(prefix, symlinks=True)
    with_our_tools = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    pip = (prefix / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed")
    subprocess.run([*pip, "--no-compile", source], env=with_our_tools, check=True)
    (site,) = prefix.glob("lib/*/site-packages")
    return site


def contents(site):
    files = (*site.glob("layermark/**/*"), *site.glob("*/entry_points.txt"))
    return {file.relative_to(site): file.read_bytes() for file in files if file.is_file()}


def test_a_wheel_and_a_repository_install_the_same_which_runs_in_an_empty_folder(
    study, tmp_path, tmp_path_factory
):
    site = install(wheel(tmp_path / "wheel"), prefix := tmp_path / "environment")
    assert contents(site) == contents(install(repository(tmp_path / "git"), tmp_path / "other"))
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    link_dependencies(project["dependencies"], site)
    assert not (site / "onnx").exists()

    del study.environment["PYTHONPATH"]
    study.command = [prefix / "bin/layermark"]
    study.layermark("init")
    assert "Cases: 60" in study.run("--dry-run")
    configure_smoke(study)
    assert str(site / "layermark/launch.py") in study.run("results/smoke/results.csv", "-p")
    assert verified(study.rows()) == verified_locally(tmp_path_factory)

    table, _ = study.layermark("compare", study.results, study.results, "--csv")
    speedups = [float(row["speedup"]) for row in rows_of(table) if row["speedup"]]
    assert speedups == [1.0] * sum(row["status"] == "ok" for row in study.rows())
    study.layermark("report", study.results, "--out", "again")
    assert (study.folder / "again/report.html").stat().st_size
