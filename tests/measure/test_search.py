"""The search, on a clock that moves only by what pretend kernels say that they took."""

import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from layermark.backends import search
from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.backends.search import DeviceLost, choose
from layermark.core.case import Options
from layermark.devices.host import Host


class Pretend(Host):
    def __init__(self, monkeypatch):
        self.now, self.calls, self.live, self.most_live = 0.0, Counter(), set(), 0
        self.slowness, self.room, self.is_lost = (lambda now: 1), 9, False
        self.faults = 0  # of every call
        monkeypatch.setattr(search, "page_faults", lambda: self.faults * self.calls.total())
        monkeypatch.setattr(time, "perf_counter", lambda: self.now)
        monkeypatch.setattr(time, "perf_counter_ns", lambda: 1e9 * self.now)

    def seconds_displaced(self):
        return 0

    def free_bytes(self):
        if self.is_lost:
            raise RuntimeError("illegal address")
        return 1 << 30

    def search(self, **milliseconds):
        """The last of a candidate's times repeats. A function in their place is the call."""

        def run(name):
            if callable(times := milliseconds[name]):
                return times()
            self.now += times[min(self.calls[name], len(times) - 1)] * self.slowness(self.now) / 1e3
            self.calls[name] += 1
            return None

        def build(name, cleanup):
            if len(self.live) >= self.room:
                raise MemoryError
            self.live.add(name)
            cleanup.callback(self.live.remove, name)
            self.most_live = max(self.most_live, len(self.live))
            return Kernel(partial(run, name), {}, name)

        offered = [Candidate(name, partial(build, name)) for name in milliseconds]
        return choose(offered, Request(None, Options("cpu", "hot", 1), {}, ExitStack()), self)


@pytest.fixture
def host(monkeypatch):
    return Pretend(monkeypatch)


@pytest.mark.parametrize(
    ("times", "winner"),
    [
        ({"disturbed": [30, 30, 10], "slower": [17], "hopeless": [90]}, "disturbed"),
        ({"listed_first": [100], "no_clear_gain": [98]}, "listed_first"),
        ({"listed_first": [100], "a_clear_gain": [125, 125, 90]}, "a_clear_gain"),
        ({"listed_first": [100], "slower": [120]}, "listed_first"),
        ({"a_poor_favourite": [500], "far_better": [100]}, "far_better"),
        ({"alone": [1]}, "alone"),
    ],
)
def test_the_first_candidate_wins_unless_another_is_clearly_faster(host, times, winner):
    assert host.search(**times).implementation == winner
    assert host.most_live <= 2


@pytest.mark.parametrize("factor", [0.6, 1.6])
def test_a_machine_that_changes_its_speed_midway_does_not_change_the_winner(host, factor):
    for onset in (0.002 * step for step in range(1, 60)):
        host.now = 0
        host.live.clear()
        host.slowness = lambda now, onset=onset: factor if now > onset else 1
        assert host.search(first=[3.6], best=[3], last=[3.5]).implementation == "best", onset


@pytest.mark.parametrize("stalled", range(3))
def test_one_stalled_call_does_not_cost_a_short_kernel_its_win(host, stalled):
    times = [*[0.1] * stalled, 3, 0.1]
    assert host.search(first=[0.5], best=times).implementation == "best"


def test_a_slow_first_call_is_forgiven_if_it_touched_new_pages(host):
    host.faults = 100
    assert host.search(favourite=[10], other=[60, 8]).implementation == "other"


def test_a_hopeless_candidate_is_called_once(host):
    host.search(favourite=[10], other=[60])
    assert host.calls["other"] == 1


def test_the_ranking_marks_kernels_that_are_level_with_the_best(host):
    ranking = dict(host.search(first=[100], level=[98], slow=[150]).ranking)
    assert ranking == {"first": 1, "level": 1, "slow": pytest.approx(150 / 98 / 1.03, abs=1e-3)}


def test_two_kernels_that_do_not_fit_together_are_built_in_turn(host):
    host.room = 1
    kernel = host.search(first=[10], better=[8])
    assert (kernel.implementation, kernel.flags) == ("better", ())


def test_a_candidate_that_raises_is_named_and_so_is_one_that_takes_the_device_with_it(host):
    def fail(is_lost):
        host.is_lost = is_lost
        raise RuntimeError("launch failed")

    kernel = host.search(first=[10], broken=partial(fail, False))
    assert (kernel.flags, kernel.failures) == (("another_failed",), {"broken": "launch failed"})
    host.live.clear()
    with pytest.raises(DeviceLost, match="broken left the device unusable: launch failed"):
        host.search(first=[10], broken=partial(fail, True), never_tried=[1])
