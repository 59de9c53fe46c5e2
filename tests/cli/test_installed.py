"""The package as a wheel, away from the checkout."""

import subprocess
import sys

from tests.study import CHECKOUT


def test_the_wheel_holds_the_whole_workflow(study, tmp_path):
    site = tmp_path / "site"
    options = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", site)
    subprocess.run([sys.executable, "-m", "pip", "install", *options, CHECKOUT], check=True)
    study.environment["PYTHONPATH"] = str(site)
    study.layermark("init", "new")
    study.configure([2])
    assert str(site / "layermark/launch.py") in study.run("--printshellcmds")
    assert [row["status"] for row in study.rows()] == ["ok"]
