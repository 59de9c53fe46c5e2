import random

import pytest

from benchmarks.verdicts import rates, simulated, spread
from tests.analysis.made_up import row


def test_each_rate_counts_its_own_verdict():
    old = [row(100.0, f"softmax n=1 c={c}") for c in (1, 2, 3, 4)]
    times = (100.1, 100.2, 150.0, [50.0, 80.0, 100.0, 130.0, 200.0])
    new = [row(time, f"softmax n=1 c={c}") for c, time in enumerate(times, 1)]
    assert rates(old, new) == (1 / 4, 2 / 4, 5 / 8)


def test_the_defaults_meet_their_goals_where_rounds_differ_by_one_percent():
    noise = random.Random(0)
    a, b = (simulated(row(1.0), 0.01, noise)[:300] for _ in "ab")
    alarms, same, planted = rates(a, b)
    assert spread(a) == pytest.approx(0.01, rel=0.15)
    assert (alarms <= 0.02, same >= 0.7, planted >= 0.9) == (True, True, True)
