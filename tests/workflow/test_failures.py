"""A failure is a row, and bad input is a message."""

import pytest

from layermark.measure.process import MOST_KILLS
from tests.study import rows_of

FAILURES = {"3": "wrong", "4": "crashed", "5": "timeout", "6": "error", "7": "out_of_memory"}


def test_the_sweep_goes_on_and_the_failed_cases_can_be_retried_alone(study):
    study.configure(range(2, 9), timeout=3)
    study.plant(FAILURES)
    printed = study.run(status=1)
    assert {row["c"]: row["status"] for row in study.rows()} == {"2": "ok", "8": "ok"} | FAILURES
    page = (study.results / "report.html").read_text()
    for row in study.rows():
        assert bool(row["median_us"]) == (row["status"] == "ok") != bool(row["reason"])
        assert row["status"] in page
        assert (row["repro"] in printed) == (row["status"] not in ("ok", "out_of_memory"))

    study.plant({})
    assert "-R retry" in study.run(status=1)
    assert study.measured() == []

    study.run("-R", "retry")
    assert study.measured() == [f"1x{c}x1x1" for c in FAILURES]
    assert {row["status"] for row in study.rows()} == {"ok"}


def test_a_case_that_is_killed_every_time_has_crashed(study):
    study.plant({"2": "killed"})
    flags = ("--backend=numpy", "--mode=forward", "--csv")
    (row,) = rows_of(study.layermark("bench", "softmax c=2", *flags, status=1)[0])
    assert (row["status"], len(study.measured())) == ("crashed", MOST_KILLS)


def test_gaps_are_no_failure(study):
    study.configure([2, 2**31 - 1], precisions=["f32", "tf32"], batch_sizes=500)
    study.run()
    statuses = [row["status"] for row in study.rows()]
    assert statuses == ["ok", "unsupported", "out_of_memory", "out_of_memory"]


def test_a_named_backend_that_cannot_load_is_an_error_with_the_cause(study):
    study.configure([2], backends=["onednn", "numpy"], libraries={"onednn": "absent.so"})
    for _ in range(2):
        printed = study.run(status=1)
        assert "onednn is unavailable" in printed
        assert "absent.so: cannot open shared object file" in printed
        assert [row["status"] for row in study.rows()] == ["unavailable", "ok"]


def test_a_bad_config_is_refused_before_anything_is_made(study):
    (study.folder / "other.yaml").write_text("layers:\n  - {type: softmx, c: 3}\n")
    printed = study.run("--configfile", "other.yaml", status=2)
    assert "other.yaml, line 2: " in printed
    assert "did you mean 'softmax'" in printed
    assert not study.results.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "other.yaml: cannot be read"),
        (b"", "other.yaml, line 1: is empty"),
        (b"label: a\nlayers: [\n", "other.yaml, line 3: is not valid YAML"),
        (b"label: a\n# caf\xe9\n", "other.yaml, line 2: is not UTF-8"),
    ],
)
def test_a_named_config_that_snakemake_cannot_read_is_refused_with_the_cause(
    study, content, message
):
    if content is not None:
        (study.folder / "other.yaml").write_bytes(content)
    arguments = ("-c1", "--configfile", "other.yaml", "--config", "rounds=1")
    assert message in study.run(*arguments, status=2)


def test_a_config_that_is_not_yaml_is_refused_with_its_line(study):
    (study.folder / "config/config.yaml").write_text("label: a\nlayers: [\n")
    assert "config/config.yaml, line 3: is not valid YAML" in study.run(status=2)


def test_without_a_config_the_way_to_one_is_named(study):
    assert "`layermark init` writes one" in study.run(status=2)
