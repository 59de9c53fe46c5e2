"""The stopping rule, on a clock that only the pretend kernel moves."""

import itertools
from types import SimpleNamespace

import pytest

from layermark.devices.base import Sample, Sampler
from layermark.devices.host import Host
from layermark.measure import timer


class Scripted(Host, Sampler):
    def __init__(self, times_us, displaced_share):
        self.times_us, self.displaced_share, self.clock = times_us, displaced_share, 0.0

    def floor_us(self):
        return 0.1

    def take(self, count):
        times = list(itertools.islice(self.times_us, count))
        self.clock += sum(times) / 1e6
        return list(map(Sample, times))

    def seconds_displaced(self):
        return self.clock * self.displaced_share


@pytest.fixture(autouse=True)
def no_page_faults(monkeypatch):
    monkeypatch.setattr(timer, "page_faults", lambda: 0)


@pytest.fixture
def timed(monkeypatch):
    def time(times_us, displaced_share=0.0):
        device = Scripted(times_us, displaced_share)
        monkeypatch.setattr(timer, "time", SimpleNamespace(perf_counter=lambda: device.clock))
        return timer.time_kernel(device, device), device.clock

    return time


@pytest.mark.parametrize(("partners", "flags"), [(1, ("contended",)), (2, ())])
def test_our_own_idle_workers_do_not_disturb_a_card(monkeypatch, partners, flags):
    device = Scripted(itertools.repeat(1000), 0)
    monkeypatch.setattr(device, "other_processes", lambda: 2)
    monkeypatch.setattr(timer, "time", SimpleNamespace(perf_counter=lambda: device.clock))
    assert timer.time_kernel(device, device, partners).flags == flags


@pytest.mark.parametrize(("faulting", "fastest_us"), [(7, 2000), (1000, 9000)])
def test_the_warm_up_outlasts_a_growing_heap_but_not_one_that_never_settles(
    timed, monkeypatch, faulting, fastest_us
):
    calls = []

    def times_us():
        while True:
            calls.append(len(calls) < faulting)
            yield 9000 if calls[-1] else 2000

    monkeypatch.setattr(timer, "page_faults", lambda: 4096 * sum(calls))
    timing, seconds = timed(times_us())
    assert (set(timing.samples_us), seconds < 0.2) == ({fastest_us}, True)


def test_the_warm_up_is_left_out_and_a_steady_kernel_stops_early(timed):
    timing, seconds = timed(itertools.chain([3000] * 3, itertools.repeat(1000)))
    assert (set(timing.samples_us), timing.flags) == ({1000}, ())
    assert seconds < 0.12


def test_an_unsteady_kernel_is_sampled_up_to_the_cap_and_keeps_its_outliers(timed):
    timing, _ = timed(itertools.cycle([100, 200, 300, 150, 900]))
    assert sum(timing.samples_us) == pytest.approx(30_000, rel=0.1)
    assert max(timing.samples_us) == 900


def test_a_call_that_outlasts_the_cap_is_made_once(timed):
    timing, seconds = timed(itertools.repeat(2e6))
    assert (timing.samples_us, seconds) == ((2e6,), 2)


def test_a_short_call_is_launch_bound(timed):
    assert timed(itertools.repeat(3))[0].flags == ("launch_bound",)


def test_waiting_for_a_core_is_flagged(timed):
    assert timed(itertools.repeat(1000), displaced_share=0.2)[0].flags == ("contended",)
