"""Every `layermark` command in a guide's fenced blocks runs, in order, in an empty folder.

A block whose first line is a comment with a file's name is saved as that file. To be quick, each
command gets the flags in `SHRUNKEN`, and a model that is large or online has a small stand-in.
Two kinds of command do not measure. The cluster's are dry runs, which plan with the real profile;
tests/workflow/test_slurm.py submits real jobs. Advice on a PyTorch model is only parsed, because
each of its many workers would import PyTorch; tests/advise/ runs it.
"""

import json
import re
import shlex
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest
from typer.testing import CliRunner

from layermark.cli import _main
from tests.advise.models import onnx_file
from tests.reference.pages import blocks_of
from tests.reference.tables import typer_commands
from tests.study import CHECKOUT, rows_of

_QUICK = ("--rounds", "1", "--threads", "1")
SHRUNKEN = {
    "bench": _QUICK,
    "check": ("--trials", "1", "--threads", "1", "--mode", "inference"),
    "race": _QUICK,
    "run": ("--config", "rounds=1", "threads=1", "batch_sizes=1"),
}
# A gate needs an interval, and so wide a tolerance keeps noise from failing it.
_GATED = ("--rounds", "4", "--tolerance", "100")


def steps_of(guide):
    """Each is a file's name with its text, or a command's arguments with None."""
    for language, text in blocks_of(CHECKOUT / "docs" / guide):
        if named := re.match(r"# ([\w/]+\.\w+)\n", text):
            yield named[1], text
        elif language == "sh" or text.startswith("- run:"):
            for line in re.findall(r"^ *layermark (.*)", text.replace("\\\n", ""), re.MULTILINE):
                yield shlex.split(line.partition(" >")[0], comments=True), None


@pytest.fixture
def follow(study, monkeypatch):
    """Gives a function that follows a guide, and returns all that its commands printed."""
    monkeypatch.chdir(study.folder)
    _main.add_commands(_main.COMMANDS)

    def command(words):
        if words[0] == "run":  # Snakemake needs a process of its own
            return study.run(*words[1:])
        result = CliRunner().invoke(_main.app, words)
        assert result.exit_code == 0, f"{shlex.join(words)}\n{result.output}{result.exception!r}"
        return result.output

    def follow(guide, only_parsed=None, **further):
        """`further` has more arguments, for each command by its name."""
        printed = []
        for step, text in steps_of(guide):
            if text is not None:
                Path(step).write_text(text, encoding="utf-8")
                continue
            if only_parsed in step:
                typer_commands()[step[0]].make_context(step[0], step[1:])
                continue
            flags = [*SHRUNKEN.get(step[0], ()), *further.get(step[0], ())]
            flags += _GATED if "--fail-on-regression" in step else ()
            printed.append(command(step if "figures" in step else [*step, *flags]))
        return "".join(printed)

    return follow


def test_benchmark_a_model(follow):
    pytest.importorskip("torch")
    table = "results/my_model/results.csv"  # as the target, it leaves out the slow report
    printed = follow("models.md", run=("ceilings=false", table))
    assert "685,404,480" in printed  # the FLOPs that the guide shows
    assert "Where the time goes in net:build" in printed
    assert [row["status"] for row in rows_of(Path(table).read_text())] == ["ok"] * 14


def test_speed_up_a_model(follow, monkeypatch):
    onnx_file(Path("model.onnx"))
    monkeypatch.setattr("layermark.pipeline.advise.advisor.SHORT_ROUNDS", 1)
    printed = follow("advise.md", only_parsed="net.py:build", advise=("--threads", "1"))
    assert "dynamic int8" in printed  # in the table of what was tried


def test_compare_two_builds(follow, onednn):
    Path("resnet50").write_text("convolution n=1 c=8 h=8 w=8 num_output=8 kernel_size=3")
    for build in (Path("main"), Path("build")):
        build.mkdir()
        (build / "libdnnl.so").symlink_to(onednn.libraries["onednn"].path)
    assert "onednn version=3.13 against onednn version=3.2" in follow("race.md")
    assert 'failures="0"' in Path("race.xml").read_text()
    assert "patch" in Path("race/race.csv").read_text()


def test_time_your_own_kernel(follow):
    assert "softmax.py:softmax against" in follow("kernels.md")


def test_size_a_language_model(follow, onednn, monkeypatch):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 32, "num_hidden_layers": 1}
    model = {"model_type": "llama", "num_attention_heads": 1, "num_key_value_heads": 1, **sizes}
    (config := Path("config.json").absolute()).write_text(json.dumps(model))
    short = ("--dim", "prompt=2", "--dim", "context=2")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: config)
    printed = follow("language-models.md", bench=short, race=short)
    assert "first token" in printed
    assert "onednn weights=int4 against onednn" in printed


def test_make_a_papers_figures(follow, onednn):
    follow("reports.md", run=["results/sweep/results.csv"])
    assert "includegraphics" in Path("fc.tex").read_text()
    for name in ("fc", "roofline", "figures/fc", "figures/roofline"):
        assert Path(f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_run_on_a_cluster(follow, study):
    plugins = Path(sys.prefix, "plugins")  # where .ci/run keeps it
    if not PathFinder.find_spec("snakemake_executor_plugin_slurm", [*sys.path, str(plugins)]):
        pytest.skip("needs Snakemake's Slurm plugin: pip install '.[slurm]'")
    study.add_variables(PYTHONPATH=plugins)
    study.command[1:1] = ["-s"]  # not a fork of a Snakemake that has looked for plugins already
    assert (
        follow("clusters.md", run=("backends=cudnn", "--dry-run")).count(
            "Largest memory need on a GPU"
        )
        == 2
    )
