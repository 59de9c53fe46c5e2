"""What a run prints."""

import io
import sys
from types import SimpleNamespace

from layermark.api import read_results
from layermark.measure import progress
from tests.study import CHECKOUT

CONFIG = """\
backends:\N{NO-BREAK SPACE}numpy
modes: forward
rounds: 1
layers:
  - {type: softmax, c: 2, name: =}
  - {type: softmax, c: 3, name: 2026-13-45}
"""


def test_a_run_prints_its_summary_and_leaves_the_bookkeeping_to_the_log(study):
    (study.folder / "my $1.yaml").write_text(CONFIG, encoding="utf-8")
    settings = ("--configfile", "my $1.yaml", "--config", "label=3.10")
    study.results = study.folder / "results/3.10"
    printed = study.run(*settings, "all")
    names = list(read_results(study.results)["name"])
    assert names == ["=", "2026-13-45"]
    assert len(printed.splitlines()) <= 40
    (log,) = study.folder.glob(".snakemake/log/*.snakemake.log")
    assert str(log.relative_to(study.folder)) in printed
    for words in ("Building DAG", "rule measure:", "steps (100%) done"):
        assert (words in printed, words in log.read_text()) == (False, True)

    # With nothing to do, and from Snakemake itself, the last lines are the same summary.
    verbose = study.layermark("run", "--verbose", *settings)[1]
    assert "Building DAG" in verbose
    summary = verbose.partition("up to date).\n")[2]
    assert "Measured now: 0. Kept from earlier runs: 2." in summary
    study.configure(layers=[f"softmax c={c} name={name}" for c, name in enumerate(names, 2)])
    study.command = [sys.executable, "-m", "snakemake", "--snakefile", CHECKOUT / "Snakefile"]
    bare = study.layermark("results/3.10/results.csv", "-c1", "-R", "tabulate", *settings[2:])[1]
    assert "rule tabulate:" in bare
    assert summary.splitlines()[:-2] == bare.partition("Elapsed time")[2].splitlines()[1:-2]


def test_a_jobs_progress_takes_one_line_of_a_terminal_and_few_of_a_pipe(monkeypatch):
    def shown(*, is_terminal):
        clock = SimpleNamespace(monotonic=lambda: 0)
        monkeypatch.setattr(progress, "time", clock)
        stream = io.StringIO()
        stream.isatty = lambda: is_terminal
        display = progress.Display(stream)
        for second in range(0, 300, 5):
            clock.monotonic = lambda now=second: now
            display.tell(progress.Step(second) if second != 50 else "a case is wrong")
        display.close()
        return stream.getvalue()

    assert shown(is_terminal=False) == "10\n30\na case is wrong\n90\n270\n"
    assert shown(is_terminal=True).count("\n") == 1
    assert shown(is_terminal=True).endswith("295\r\x1b[K")
