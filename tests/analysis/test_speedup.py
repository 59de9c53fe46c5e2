import numpy as np
import pytest
from scipy import stats

from layermark.analysis.estimate import estimate_from, pooled
from layermark.analysis.speedup import Speedup
from tests.analysis.made_up import row


def holds(speedup, truth):
    return speedup.low <= truth <= speedup.high


@pytest.mark.parametrize("rounds", [(2, 2), (2, 9), (3, 3), (4, 4), (5, 5), (5, 12), (20, 20)])
def test_the_interval_holds_the_true_speedup_95_times_in_100(rounds):
    chance = np.random.default_rng(1)
    old, new = (chance.lognormal(0, 0.1, (2000, count)) for count in rounds)
    covered = np.mean([holds(Speedup.between(2 * a, b), 2) for a, b in zip(old, new, strict=True)])
    assert 0.94 <= covered <= (0.98 if min(rounds) > 2 else 1)


@pytest.mark.parametrize("rounds", [(4, 4), (4, 5), (5, 5), (6, 6), (5, 9), (10, 10)])
def test_the_interval_ends_where_scipys_exact_rank_test_changes_its_mind(rounds):
    chance = np.random.default_rng(2)
    old, new = (chance.lognormal(0, 0.1, count) for count in rounds)
    low = Speedup.between(old, new).low

    def p_value(ratio):
        return stats.mannwhitneyu(old / ratio, new, method="exact").pvalue

    assert p_value(low * 0.99999) <= 0.05 < p_value(low * 1.00001)


def test_few_rounds_have_welchs_interval():
    old, new = [10.0, 11.0, 10.4], [5.0, 5.9, 5.45]
    expected = stats.ttest_ind(np.log(old), np.log(new), equal_var=False).confidence_interval()
    speedup = Speedup.between(old, new)
    assert (speedup.low, speedup.high) == pytest.approx(np.exp(expected))
    assert speedup.ratio == 10.4 / 5.45


def test_one_slow_round_does_not_hide_a_slowdown():
    assert (
        Speedup.between([100, 101, 99, 100, 100], [120, 121, 900, 119, 120]).verdict() == "slower"
    )


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.06, 1.2, "faster"),
        (0.8, 0.95, "slower"),
        (0.96, 1.04, "same"),
        (1.01, 1.04, "same"),
        (1.01, 1.2, "inconclusive"),
        (0.5, 2.0, "inconclusive"),
        (None, None, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert Speedup(low or 3, low, high).verdict() == verdict


@pytest.mark.parametrize("shared", [0, 0.1], ids=["own noise", "noise of a whole round"])
def test_the_intervals_of_a_mean_and_of_a_sum_hold_whether_or_not_the_noise_cancels(shared):
    chance = np.random.default_rng(3)

    def runs():
        return chance.lognormal(0, 0.05, (8, 5)) * chance.lognormal(0, shared, 5)

    def rows(scale):
        return [
            {"pairing": "", "round_medians_us": ";".join(map(str, scale * own))} for own in runs()
        ]

    means = [Speedup.mean_of(list(zip(rows(3), rows(1), strict=True))) for _ in range(500)]
    assert np.mean([holds(mean, 3) for mean in means]) > 0.95
    assert np.mean([holds(estimate_from(pooled(runs(), sum)), 8) for _ in range(500)]) > 0.92


def test_a_mean_is_the_geometric_mean_of_the_medians_ratios():
    mean = Speedup.mean_of([(row(8.0), row([1.0, 1.0, 9.0])), (row(1.0), row(2.0))])
    assert mean.ratio == pytest.approx(2)


def test_the_mean_of_one_case_is_that_case():
    old, new = [8.0, 9.0, 7.5, 8.2], [2.0, 2.1, 2.6, 1.9]
    mean, alone = Speedup.mean_of([(row(old), row(new))]), Speedup.between(old, new)
    assert (mean.low, mean.high) == pytest.approx((alone.low, alone.high))
