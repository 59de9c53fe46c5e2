import time
from contextlib import ExitStack
from functools import partial

import pytest

from layermark.backends import search
from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.backends.search import choose, race
from layermark.core.case import Options
from layermark.devices.host import Host


@pytest.mark.parametrize(
    ("trials", "winner"),
    [
        ({"disturbed": [30, 30, 10], "slower": [17, 17, 17], "hopeless": [90]}, "disturbed"),
        ({"listed first": [100, 100], "no clear gain": [99, 98]}, "listed first"),
        ({"listed first": [100] * 5, "a clear gain": [125, 90, 99, 99, 99]}, "a clear gain"),
        ({"listed first": [100, 100], "slower": [120, 115]}, "listed first"),
        ({"a poor favourite": [500], "far better": [100]}, "far better"),
        ({"alone": []}, "alone"),
    ],
)
def test_the_race_is_won_by_the_best_of_several_trials(trials, winner):
    assert race(list(trials), lambda name, _: trials[name].pop(0), Host.race_rules) == winner
    assert not any(trials.values())


class Pretend(Host):
    """Its clock moves only by what kernels say that they took."""

    def __init__(self, monkeypatch):
        self.now = self.displaced = self.faults = 0
        monkeypatch.setattr(search, "_page_faults", lambda: self.faults)
        monkeypatch.setattr(time, "perf_counter", lambda: self.now)
        monkeypatch.setattr(time, "perf_counter_ns", lambda: 1e9 * self.now)

    def seconds_displaced(self):
        return self.displaced

    def race(self, *, waits=0.0, faults=0, **milliseconds):
        """The winner, and the calls of each. The last of a candidate's times repeats."""
        calls = dict.fromkeys(milliseconds, 0)

        def run(name):
            times = milliseconds[name]
            is_hindered = name == "other" and not calls[name]
            wait = waits * is_hindered
            self.faults += faults * is_hindered
            self.now += times[min(calls[name], len(times) - 1)] / 1000 + wait
            self.displaced += wait
            calls[name] += 1

        field = [Candidate(n, lambda _, n=n: Kernel(partial(run, n), {}, n)) for n in calls]
        request = Request(None, Options("cpu", "hot", 1), {}, ExitStack())
        return choose(field, request, self).implementation, calls


def test_a_slow_first_call_ends_a_trial_unless_it_touched_new_pages_or_waited(monkeypatch):
    host = Pretend(monkeypatch)
    assert host.race(favourite=[10], other=[60, 8], faults=100)[0] == "other"
    assert host.race(favourite=[10], other=[60]) == ("favourite", {"favourite": 2, "other": 1})
    assert host.race(favourite=[10], other=[8], waits=0.05)[0] == "other"
    assert host.race(favourite=[0.1], other=[0.4, 0.08])[0] == "other"  # threads had to wake
