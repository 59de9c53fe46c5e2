import json
import re
import sys

from tests.study import CHECKOUT, rows_of


def test_a_baseline_is_compared_with_and_the_report_follows_the_config(study):
    study.configure([2], label="before")
    study.run("results/before/results.csv")
    study.configure([2, 3], baseline="before")
    assert "Against results/before" in study.run()
    compared = rows_of((study.results / "comparison.csv").read_text())
    assert [row["verdict"] for row in compared] == ["inconclusive", "missing"]
    assert "this run against the baseline" in (study.results / "report.html").read_text()

    study.configure([2, 3])
    study.run()
    assert study.measured() == []
    assert not (study.results / "comparison.csv").exists()
    assert "this run against the baseline" not in (study.results / "report.html").read_text()


def test_a_bad_baseline_is_refused_before_anything_is_measured(study):
    for baseline, words in (("nowhere", "no label or folder"), ("local", "this run's own")):
        study.configure(baseline=baseline)
        assert re.search(f"config.yaml, line 2: .*{words}", study.run(status=2))
        assert study.measured() == []


def test_snakemakes_own_report_has_the_captions_as_text(study):
    name = "*a*_`b`<i>{{ 1 }}"
    (study.folder / f"{name}.txt").write_text("softmax c=2\nbypass c=2\n")
    study.configure(layers=[f"{name}.txt"])
    study.run()
    study.command = [sys.executable, "-m", "snakemake", "--snakefile", CHECKOUT / "Snakefile"]
    study.layermark("--report", "snakemake.html")  # without --cores
    page = (study.folder / "snakemake.html").read_text()
    assert "Time of one call for each layer" in page
    assert json.dumps("Time of *a*_`b`&lt;i&gt;{{ 1 }}, forward")[1:-1] in page
    assert study.measured() == []
