import numpy as np
import pytest

from layermark.analysis.estimate import Estimate, estimate


def test_the_time_is_the_median_of_the_rounds_medians():
    assert estimate([[1, 2, 900], [5] * 100, [3]]).median == 3


def test_one_round_gives_no_interval():
    assert estimate([[1, 2, 3]]) == Estimate(2, None, None)


def test_one_slow_round_widens_only_the_top():
    time = estimate([[100], [101], [99], [100], [200]])
    assert time.low > 98 and time.high >= 200 and time.is_noisy


@pytest.mark.parametrize("rounds", [2, 3, 4, 5, 6, 9, 20])
def test_the_interval_holds_the_true_median_19_times_in_20(rounds):
    trials = np.random.default_rng(rounds).lognormal(0, 0.03, (4000, rounds, 1)).tolist()
    coverage = np.mean([time.low <= 1 <= time.high for time in map(estimate, trials)])
    assert 0.94 <= coverage <= 0.975  # 4000 trials resolve 0.007; the sign test is conservative
