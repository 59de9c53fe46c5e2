"""`make gpu-check`: rehearsed whole on the CPU, and its slices with stand-ins for the parts."""

import json
import os
import subprocess
import sys
import time

import pytest

from benchmarks.gpu_check import progress, verify, wheels
from benchmarks.gpu_check.doubts import DOUBTS, Doubt
from benchmarks.gpu_check.parts import BACKENDS, Part, parts
from benchmarks.gpu_check.progress import Progress
from layermark.pipeline.conformance import conformance_matrix
from tests.cuda.host_double import double_environment
from tests.study import CHECKOUT, rows_of


def test_a_rehearsal_runs_every_part_and_leaves_one_folder(tmp_path, onednn):
    pytest.importorskip("torch")
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--rehearse", "--out", tmp_path / "o"]
    # Threads that spin would starve each other beside other tests.
    variables = os.environ | {"OMP_WAIT_POLICY": "passive"}
    done = subprocess.run(command, cwd=CHECKOUT, env=variables, capture_output=True, text=True)
    summary = (tmp_path / "o/README.md").read_text()
    assert done.returncode == 0, summary + done.stderr
    states = json.loads((tmp_path / "o/progress.json").read_text())
    assert [state["status"] for state in states.values()] == ["passed"] * 7
    assert summary.startswith("# A rehearsal on the CPU")
    for goal, cases in (("timer", 4), ("bandwidth", 3), ("speed", 1)):
        ratios = rows_of((tmp_path / "o" / goal / "ratios.csv").read_text())
        assert len(ratios) == cases
        for row in ratios:
            expected = float(row["peer_us"]) / float(row["ours_us"])
            assert float(row["peer_over_ours"]) == pytest.approx(expected, rel=1e-4)
    for table in ("conformance-onednn/results.csv", "study/results/cpu/results.csv"):
        assert {row["status"] for row in rows_of((tmp_path / "o" / table).read_text())} == {"ok"}


def part(name, script, **traits):
    """Its script has `out`, the part's folder."""
    start = (sys.executable, "-Sc", f"import os, sys, time; out = sys.argv[1]; {script}")
    return Part(name, lambda out, _: (*start, out), 60, **traits)


def statuses(folder, every):
    return {name: state.status for name, state in Progress(folder, every, "").states.items()}


def test_every_part_has_a_slice_before_any_has_a_second(tmp_path, capsys):
    twice = "os.mkdir(f'{out}/{len(os.listdir(out))}'); sys.exit(3 * (len(os.listdir(out)) < 4))"
    every = [part("long", twice), part("bad", "sys.exit('a finding')"), part("good", "print(7)")]
    Progress(tmp_path, every, "").work(every, time.monotonic() + 600)
    started = [
        line.split(":")[0] for line in capsys.readouterr().out.splitlines() if "most" in line
    ]
    assert started == ["long", "bad", "good", "long"]
    assert statuses(tmp_path, every) == {"long": "passed", "bad": "FAILED", "good": "passed"}
    assert "## bad\n\n    a finding" in (tmp_path / "README.md").read_text()
    Progress(tmp_path, every, "").work(every, time.monotonic() + 600)
    assert capsys.readouterr().out == ""


def test_a_part_that_overruns_is_stopped_and_the_deadline_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "LEAST_SLICE_SECONDS", 1)
    every = [part("hung", "time.sleep(600)"), part("next", "pass")]
    Progress(tmp_path, every, "").work(every, time.monotonic() + progress._INTERRUPT_SECONDS + 1.9)
    assert statuses(tmp_path, every) == {"hung": "unfinished", "next": "not started"}


def test_a_part_says_what_the_machine_lacks():
    obstacles = {p.name: p.obstacle(["miopen"]) for p in parts(["miopen"], rehearse=False)}
    assert obstacles["conformance-miopen"] == ""
    assert obstacles["speed"] == "needs the backend torch and cudnn"
    assert part("study", "", module="no_such_package").obstacle([]).endswith("no_such_package")


def test_all_the_cases_for_a_card_are_valid_and_go_to_it():
    matrices = [conformance_matrix("torch", device="gpu"), *(d.matrix("gpu") for d in DOUBTS)]
    assert all({run.options.device for run in matrix} == {"gpu"} for matrix in matrices)
    assert {name for doubt in DOUBTS for name in doubt.backends} <= set(BACKENDS)


@pytest.mark.parametrize(
    ("rows", "answer"),
    [
        ([("ok", "noisy"), ("unsupported", "")], "yes"),
        ([("unsupported", "")], "NO"),
        ([("ok", ""), ("wrong", "")], "NO"),
        ([("ok", "faster_was_wrong;noisy")], "NO"),
    ],
)
def test_a_doubt_is_settled_only_by_cases_that_ran_cleanly(rows, answer):
    given = Doubt("", "", [], []).answer([{"status": s, "flags": flags} for s, flags in rows])
    assert given.split()[0] == answer


def test_conformance_on_a_pretend_gpu_goes_on_where_it_stopped(
    tmp_path, tmp_path_factory, monkeypatch, capsys
):
    for name, value in double_environment(tmp_path_factory).items():
        monkeypatch.setenv(name, value)
    arguments = ["conformance", "gpu", "cudnn", "--limit=3", f"--out={tmp_path / 'o'}"]
    assert verify.main([*arguments, "--seconds=0"]) == 3
    assert verify.main([*arguments, "--seconds=60"]) == 0
    assert capsys.readouterr().out.endswith("Not reached: 0.\n")
    assert len(rows_of((tmp_path / "o/results.csv").read_text())) == 3


def test_the_commands_for_an_offline_host_import_only_what_is_there_or_travels():
    absent = ("snakemake", "rattler", "huggingface_hub", "onnx", "onnxruntime")
    modules = ["benchmarks.gpu_check.__main__", "benchmarks.peers.__main__"]
    modules += [f"layermark.cli.{name}" for name in ("doctor", "bench", "race")]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import {', '.join(modules)}"
    subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, check=True)
    travelling = set(map(wheels._name, wheels.requirements()))
    assert {"snakemake", "nvidia-cudnn-frontend", "typer", "pytest"} <= travelling
    assert not {"numpy", "scipy", "cupy-cuda13x", "nvidia-cudnn-cu13"} & travelling
