import itertools

from benchmarks import planted
from benchmarks.verdicts import goals, race


def test_the_extra_work_is_a_share_of_the_call(monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(planted.time, "perf_counter", lambda: next(ticks))
    planted.with_extra_work(lambda: [next(ticks) for _ in range(999)], 5)()
    assert next(ticks) == 1051


def test_a_real_race_sees_the_planted_work(onednn):
    _, table = race(900, "softmax n=64 c=1000", rounds=1, threads=1)
    assert table["speedup"][0] < 0.4


def test_each_goal_can_be_met_and_missed():
    assert [met for *_, met in goals(["same"], ["slower"], 9, ["slower"])] == [True] * 4
    assert [met for *_, met in goals(["slower"], ["slower"], 11, ["same"])] == [False] * 4
