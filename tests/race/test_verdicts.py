"""What a race concludes from rounds that are made up."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from layermark.analysis.folder import Results
from layermark.analysis.gate import Gate
from layermark.analysis.paired import (
    EACH_LOOK,
    EACH_SHORT_LOOK,
    LEAST_ROUNDS,
    MOST_ROUNDS,
    ONE_LOOK,
    SHORT_ROUNDS,
    _outer_means,
    ratio_interval,
)
from layermark.analysis.race import Race
from layermark.analysis.speedup import Speedup
from layermark.cli._verdicts import print_race
from layermark.core.errors import BadInput
from layermark.report import verdicts
from tests.analysis.made_up import row

DRIFT = np.exp(np.random.default_rng(0).normal(0, 0.3, 40))


def took_turns(channels, *times, rounds=12, count=1, noise=0.003, flags="", **options):
    """A row for each of the contenders a, b and so on, on a machine that drifts."""
    chance, rows = np.random.default_rng(channels), []
    for name, time in zip("abc", times, strict=False):
        layer = f"softmax n=1 c={channels}"
        if isinstance(time, str):
            rows.append(row(time, layer, **options) | {"contender": name, "count": count})
            continue
        own = list(time * DRIFT[:rounds] * chance.lognormal(0, noise, rounds))
        paired = {"pairing": f"race-{channels}", "paired_us": ";".join(map(str, own))}
        rows.append(
            row(own, layer, **options)
            | paired
            | {"contender": name, "count": count, "flags": flags}
        )
    return rows


def raced(*cases, tolerance=2):
    return Race.of(Results([each for case in cases for each in case], ()), tolerance)


def outcomes(race):
    return {
        (each["contender"], each["params"].split("c=")[-1][:2].strip()): each["verdict"]
        for each in race.rows
    }


@pytest.mark.parametrize("rounds", [6, 9, 20])
def test_the_interval_is_wilcoxons(rounds):
    logs = np.random.default_rng(rounds).normal(0.1, 0.05, rounds)
    _, low, high = np.log(ratio_interval(np.exp(logs), ONE_LOOK))
    for end, outwards in ((low, -1e-9), (high, 1e-9)):
        inside, outside = (stats.wilcoxon(logs - end - s).pvalue for s in (-outwards, outwards))
        assert outside <= 0.05 < inside


@pytest.mark.parametrize("freedom", [3, 1000])
@pytest.mark.parametrize(
    ("most", "alpha"), [(MOST_ROUNDS, EACH_LOOK), (SHORT_ROUNDS, EACH_SHORT_LOOK)]
)
def test_looking_after_every_round_misses_the_truth_in_under_5_percent_of_races(
    freedom, most, alpha
):
    logs = 0.02 * np.random.default_rng(1).standard_t(freedom, (1500, most))
    missed = np.zeros(len(logs), bool)
    for rounds in range(LEAST_ROUNDS, most + 1):
        seen = logs[:, :rounds]
        if (skipped := _outer_means(rounds, alpha)) < 0:
            ends = np.array([ratio_interval(np.exp(own), alpha)[1:] for own in seen])
            missed |= (ends[:, 0] > 1) | (ends[:, 1] < 1)
        else:  # the interval leaves out 1 just where this test rejects, which is quicker to learn
            above = (np.take_along_axis(seen, np.abs(seen).argsort(), 1) > 0) @ np.arange(
                1, rounds + 1
            )
            missed |= np.minimum(above, rounds * (rounds + 1) // 2 - above) <= skipped
    assert 0.02 < missed.mean() < 0.05


def test_turns_decide_what_separate_runs_cannot():
    old, new = took_turns(8, 100, 105)
    assert Speedup.of_rows(old, new).verdict(2) == "slower"
    assert Speedup.of_rows(old, new | {"pairing": "other"}).verdict(2) == "inconclusive"


def test_each_contender_has_a_verdict_for_each_case_and_for_the_weighted_sum():
    race = raced(took_turns(10, 100, 150, 100, count=1), took_turns(20, 100, 80, 100, count=9))
    assert outcomes(race) == {
        **{("b", "10"): "slower", ("b", "20"): "faster", ("b", ""): "faster"},
        **{("c", "10"): "same", ("c", "20"): "same", ("c", ""): "same"},
    }
    total = race.duels[0].total
    assert (total["case"], total["speedup"]) == ("total", pytest.approx(1000 / 870, rel=0.005))


def test_only_open_cases_get_more_rounds_but_an_open_sum_keeps_all_of_its_own():
    def still_open(*cases):
        return [pair.row["c"] for pair in raced(*cases).duels[0].undecided()]

    noisy = took_turns(20, 1, 1, noise=0.1)
    assert still_open(took_turns(10, 1000, 2000), noisy) == [20]
    assert still_open(took_turns(10, 0.01, 0.02), noisy) == [10, 20]
    assert still_open(took_turns(10, 1, 9, rounds=LEAST_ROUNDS - 1)) == [10]
    assert still_open(took_turns(10, 1, "unsupported")) == []


def test_a_sum_that_lacks_a_case_says_so_first_and_lacks_it_on_both_sides():
    (duel,) = raced(took_turns(10, 100, 100), took_turns(20, 900, "unsupported")).duels
    assert duel.summary()[0].startswith("Incomplete: the total leaves out 1 of 2 cases")
    assert (duel.total["verdict"], duel.total["changes"][:10]) == ("same", "Incomplete")
    assert duel.total["old_us"] == pytest.approx(duel.total["new_us"], rel=0.01)


def test_threads_that_waited_for_a_busy_machine_are_never_called_the_same():
    (duel,) = raced(took_turns(10, 8000, 8000, flags="contended")).duels
    assert [each["verdict"] for each in duel.rows] == ["inconclusive"] * 2
    assert duel.summary()[0].startswith("In total, it is undecided whether b is within 2% of a:")
    assert "The machine was busy" in duel.summary()[-1]
    (duel,) = raced(took_turns(10, 8e3, 8e3, flags="contended"), took_turns(20, 8e5, 8e5)).duels
    assert duel.total["verdict"] == "same"  # the disturbed case is 1% of the sum
    (duel,) = raced(took_turns(10, 50, 50, flags="contended")).duels
    assert duel.rows[0]["verdict"] == "same"  # so short a call did not wait for a time slice


def test_a_narrow_terminal_gets_the_changed_kernels_below_the_table(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "100")
    old, new = took_turns(10, 100, 150)
    print_race(
        raced([old, new | {"implementation": "a_long_kernel_name:" * 3}], took_turns(20, 1, 1))
    )
    lines = capsys.readouterr().out.splitlines()
    assert any(
        line.startswith("softmax c=10 forward: implementation k -> a_long") for line in lines
    )
    assert any(line.rstrip().endswith("slower") for line in lines)


@pytest.mark.parametrize(
    ("case", "regression", "inconclusive"),
    [
        (took_turns(8, 100, 100), [], []),
        (took_turns(8, 100, 150), ["Regressions: 2"], []),
        (took_turns(8, 100, 100, noise=0.1), [], ["Inconclusive: 2"]),
    ],
)
def test_the_gates(case, regression, inconclusive):
    rows = raced(case).rows
    assert Gate(on_regression=True).objections(rows, "") == regression
    assert Gate(on_inconclusive=True).objections(rows, "") == inconclusive


def test_a_gate_that_could_judge_nothing_says_why():
    with pytest.raises(BadInput, match=r"nothing was checked.*only one round.*Wait"):
        Gate(on_regression=True).objections(raced(took_turns(8, 1, 6, rounds=1)).rows, "Wait")


def test_names_stay_text_in_markdown_and_junit():
    name = "<b>|@all `x` & y"
    race = raced([each | {"name": name} for each in took_turns(8, 100, 150)], took_turns(9, 1, 1))
    assert r"| \<b\>\|\@all \`x\` \& y | forward |" in verdicts.markdown(race)
    (suite,) = ElementTree.fromstring(verdicts.junit(race, Gate()))
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["3", "2", "0"]
    assert suite[0].get("name") == f"{name} forward n=1"
    assert suite[0][0].get("message").startswith("slower: speed-up 0.66")
