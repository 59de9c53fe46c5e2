"""`layermark race` with real workers. One contender does each call's work several times."""

import platform

import pytest

from layermark import api
from layermark.analysis.folder import Results
from tests.study import rows_of

SLOW = "numpy name=slow env.PLANTED=tenfold"
FLAGS = ("--mode", "forward", "--threads", "1")


def test_a_slower_contender_fails_the_gate_and_its_folder_gives_the_same_verdicts(study):
    contenders = ("--with", "numpy", "--with", SLOW)
    outputs = (
        "--csv",
        "--tolerance",
        "2",
        "--junit",
        "race.xml",
        "--out",
        "kept",
        "--fail-on-regression",
    )
    output, errors = study.layermark("race", "softmax c=8", *contenders, *FLAGS, *outputs, status=1)
    case, total = rows_of(output)
    assert [(r["contender"], r["verdict"]) for r in (case, total)] == [("slow", "slower")] * 2
    assert (total["case"], float(case["speedup"]) < 0.5) == ("total", True)
    assert "a change must reach" in errors
    assert 'failures="2"' in (study.folder / "race.xml").read_text()
    again, summary = study.layermark("compare", "kept", "--csv")
    assert (again, "at a tolerance of 2%" in summary) == (output, True)
    assert Results.read(study.folder / "kept").race == (2, ["numpy", "slow"], [])
    assert 4 <= max(api.read_results(study.folder / "kept")["rounds"]) < 30  # it stopped early


def test_the_time_limit_holds_against_a_kernel_that_hangs(study):
    contenders = ("--with", "numpy", "--with", "numpy env.PLANTED=timeout")
    limit = ("--max-time", "2", "--fail-on-regression")
    output, errors = study.layermark("race", "softmax c=8", *contenders, *FLAGS, *limit, status=2)
    assert "the time ran out" in output
    assert "nothing was checked" in errors


@pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN's wheel is for x86-64 only")
def test_two_releases_of_onednn_race_and_the_kernel_that_changed_is_named():
    releases = ["onednn version=3.2", "onednn version=3.13 env.ONEDNN_MAX_CPU_ISA=SSE41"]
    layer = "activation n=1 c=16 h=8 w=8"
    table = api.race(layer, contenders=releases, mode="inference", threads=1, rounds=2)
    assert list(table["case"])[1:] == ["total"]
    assert "onednn 3.2.0 -> 3.13." in table["changes"][0]
    assert "-> jit:sse41" in table["changes"][0]


@pytest.mark.parametrize(
    ("contenders", "keys", "words"),
    [
        (["numpy"], {}, "two contenders or more"),
        (["numpy", "cudnn"], {}, "would run on cpu and gpu"),
        (["numpy name=a", "torch name=a"], {}, "two contenders have the name 'a'"),
        (["numpy", "onednn"], {"algorithm": "all"}, "one algorithm for each contender"),
        (["numpy", "numpy"], {"max_time": 0}, "max_time: must be seconds"),
    ],
)
def test_a_race_that_cannot_be_run_says_why(contenders, keys, words):
    with pytest.raises(api.BadInput, match=words):
        api.race(
            "convolution c=4 h=4 w=4 num_output=4 kernel_size=1", contenders=contenders, **keys
        )


def test_a_studys_results_are_not_replaced_by_a_race(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(api.BadInput, match="not a race's"):
        api.race("softmax c=8", contenders=["numpy", "numpy"], out=tmp_path)


def test_a_race_measures_ceilings_for_its_folder_and_leaves_them_out_of_the_verdicts(study, onednn):
    race = ("race", "softmax c=8", "--with", "onednn", "--with", "onednn name=b", *FLAGS)
    _, errors = study.layermark(*race, "--ceilings", status=2)
    assert "add --out DIR" in errors
    output, _ = study.layermark(*race, "--rounds", "1", "--csv", "--ceilings", "--out", "kept")
    ceilings = rows_of((study.folder / "kept/ceilings.csv").read_text())
    assert {(row["name"], row["status"]) for row in ceilings} == {
        ("matrix product", "ok"),
        ("copy", "ok"),
    }
    assert len(rows_of(output)) == 2  # the case and the total
