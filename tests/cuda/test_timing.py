"""The order of the work that is timed, on a double that records it and keeps two clocks."""

import itertools

import pytest

from layermark.backends import backend_type
from layermark.core.result import Status
from layermark.devices.base import Budget
from layermark.devices.gpu import Gpu
from layermark.layers import examples, network_examples
from layermark.measure.timer import time_kernel
from tests.in_process import measure

KERNEL_US = 20
GRAPH_US = 3  # the double's time to start one


@pytest.fixture
def gpu(machine):
    gpu = Gpu(0)
    gpu.free_bytes()  # allocates what a flush writes to
    return gpu


def kernel(machine, gpu, host_us=(0,), microseconds=KERNEL_US):
    delays = itertools.cycle(host_us)

    def run():
        machine.host_us += next(delays)
        machine.submit(gpu.stream.ptr, "kernel", microseconds, lambda: None)

    return run


def queued_by(machine, sampler, count):
    machine.queued.clear()
    sampler.take(count)
    return list(machine.queued)


def times(samples):
    return pytest.approx([sample.microseconds for sample in samples])


def test_cold_samples_each_follow_a_flush_that_is_outside_their_interval(machine, gpu):
    queued = queued_by(machine, gpu.sampler(kernel(machine, gpu), cold=True), 3)
    assert queued[-13:] == [*["memset", "event", "kernel", "event"] * 3, "synchronize"]


def test_hot_samples_are_replays_of_a_graph_with_no_flush(machine, gpu):
    sampler = gpu.sampler(kernel(machine, gpu, [400]), cold=False)
    expected = ["graph", *["event", "graph", "event"] * 3, "synchronize"]
    assert (queued_by(machine, sampler, 3), sampler.flags) == (expected, ())


@pytest.mark.parametrize(("microseconds", "calls"), [(2, 100), (20, 25), (600, 1)])
def test_a_graph_holds_enough_calls_to_hide_its_own_start(machine, gpu, microseconds, calls):
    sampler = gpu.sampler(kernel(machine, gpu, [100], microseconds), cold=False)
    assert times(sampler.take(40)) == [microseconds + GRAPH_US / calls] * 40


def test_a_call_that_allocates_is_not_captured_and_says_so(machine, gpu):
    launch = kernel(machine, gpu)

    def run():
        gpu.runtime.free(gpu.runtime.malloc(8))
        launch()

    sampler = gpu.sampler(run, cold=False)
    assert sampler.flags == ("no_graph",)
    queued = queued_by(machine, sampler, 3)
    assert queued[-11:] == ["kernel", *["event", "kernel", "event"] * 3, "synchronize"]


@pytest.mark.parametrize("layer", [*examples()[::2], *network_examples()], ids=str)
def test_cudnns_calls_are_captured_and_their_replays_verified(cudnn, machine, layer):
    for mode in layer.modes:
        machine.queued.clear()
        result = measure(cudnn, layer, mode, "f16", "nhwc", cache="hot", algorithm="heuristic")
        assert result.status is Status.UNSUPPORTED or "graph" in machine.queued
        assert result.status in (Status.OK, Status.UNSUPPORTED), result.reason


def test_a_graph_that_holds_nothing_is_wrong(cudnn, machine, monkeypatch):
    end_capture = machine.end_capture
    monkeypatch.setattr(machine, "end_capture", lambda: end_capture()[:0])
    assert measure(cudnn, "softmax n=2 c=9", cache="hot").status is Status.WRONG


@pytest.mark.parametrize("cold", [True, False])
@pytest.mark.parametrize("host_us", [0, 100, 400, 5000])
def test_the_time_of_the_host_is_left_out_and_recorded_apart(machine, gpu, cold, host_us):
    sampler = gpu.sampler(kernel(machine, gpu, [host_us]), cold=cold, capturable=False)
    sampler.take(1)  # the warm-up shows how slow the host is
    samples = sampler.take(100)
    assert times(samples) == [KERNEL_US] * 100
    assert not any(sample.waited_for_host for sample in samples)
    assert sampler.launch_us() == pytest.approx(host_us + 2)


@pytest.mark.parametrize("cold", [True, False])
def test_a_call_that_waits_for_the_gpu_does_not_lengthen_its_own_lead(machine, gpu, cold):
    launch = kernel(machine, gpu)

    def run():
        launch()
        gpu.stream.synchronize()  # as `.item()` does

    sampler = gpu.sampler(run, cold=cold, capturable=False)
    flushes = [queued_by(machine, sampler, 1).count("memset") for _ in range(10)]
    assert flushes[-1] <= flushes[1]
    assert sampler.launch_us() < 1000


@pytest.mark.parametrize("cold", [True, False])
def test_exactly_the_samples_that_hold_time_of_the_host_say_so(machine, gpu, cold):
    run = kernel(machine, gpu, [0, 0, 0, 9000])
    samples = gpu.sampler(run, cold=cold, capturable=False).take(32)
    waited = [sample.waited_for_host for sample in samples]
    assert set(waited) == {True, False}
    assert waited == [sample.microseconds > KERNEL_US + 0.001 for sample in samples]


@pytest.mark.parametrize("cold", [True, False])
@pytest.mark.parametrize("host_us", [0, 5000])
def test_the_queue_is_drained_before_it_could_block_the_host(machine, gpu, cold, host_us):
    sampler = gpu.sampler(kernel(machine, gpu, [host_us]), cold=cold)
    sampler.take(1)
    machine.queued = []
    sampler.take(400)
    assert max(map(len, map(str.split, " ".join(machine.queued).split("synchronize")))) < 700


@pytest.mark.parametrize("cold", [True, False])
@pytest.mark.parametrize(
    ("microseconds", "host_us", "flags"),
    [(50, 20, ()), (50, 80, ("launch_bound",)), (5, 0, ("launch_bound",))],
)
def test_a_short_call_or_a_slow_launch_is_flagged(machine, gpu, cold, microseconds, host_us, flags):
    sampler = gpu.sampler(kernel(machine, gpu, [host_us], microseconds), cold=cold)
    assert time_kernel(gpu, sampler).flags == flags


@pytest.mark.parametrize(("cold", "calls"), [(True, 1), (False, 25)])
def test_the_floor_is_an_empty_interval_shared_among_a_samples_calls(machine, gpu, cold, calls):
    machine.event_us = 0.5
    sampler = gpu.sampler(kernel(machine, gpu), cold=cold)
    assert sampler.floor_us() == pytest.approx(0.5 / calls)


@pytest.mark.parametrize("cache_bytes", [1 << 18, 1 << 30])
def test_a_lap_of_rotating_copies_is_timed_whole_and_divided(
    machine, cudnn, monkeypatch, cache_bytes
):
    layer = "fully_connected n=1 c=256 num_output=128"
    alone = measure(cudnn, layer, "inference", cache="hot").rounds[0][0]
    monkeypatch.setattr(cudnn.device, "describe", lambda: {"cache_bytes": cache_bytes})
    monkeypatch.setattr(cudnn.device, "budget", Budget(0, 0, 0))
    machine.queued.clear()
    result = measure(cudnn, layer, "inference", cache="cold", timed=True)
    assert (result.status, "rotated" in result.flags) == (Status.OK, True)
    assert result.rounds[0][0] == pytest.approx(alone, rel=0.05)
    assert not any("graph" in each for each in machine.queued)  # which not every library allows


def test_reading_a_strided_output_leaves_cupy_on_the_timed_stream(machine):
    backend = backend_type("cupy")()
    result = measure(backend, "activation n=2 c=3 h=4 w=5", layout="nhwc")
    assert (result.status, machine.current_stream) == (Status.OK, backend.device.stream.ptr)
