"""The GPU as a device: finding it, describing it, and queueing the work that is timed."""

import sys

import pytest

from layermark.backends.gpu import Gpu
from layermark.core.errors import Unavailable

KERNEL_US = 7


@pytest.fixture
def gpu(machine):
    gpu = Gpu(0)
    gpu.free_bytes()  # allocates what a flush writes to
    gpu.stream.synchronize()
    machine.queued.clear()
    return gpu


def kernel(machine, gpu, host_us=0):
    def run():
        machine.host_us += host_us
        machine.enqueue(gpu.stream.ptr, "kernel", KERNEL_US)

    return run


def after_the_lead(machine):
    names = list(machine.queued)
    return names[next(i for i, name in enumerate(names) if name != "memset") :]


def test_cold_samples_each_follow_a_flush_that_is_outside_their_interval(machine, gpu):
    gpu.time(kernel(machine, gpu), 3, cold=True)
    sample = ["memset", "event", "kernel", "event"]
    assert list(machine.queued)[-13:] == [*sample * 3, "synchronize"]


def test_hot_samples_follow_a_call_that_refills_the_cache_and_no_further_flush(machine, gpu):
    gpu.time(kernel(machine, gpu), 3, cold=False)
    sample = ["event", "kernel", "event"]
    assert after_the_lead(machine) == ["kernel", *sample * 3, "synchronize"]


@pytest.mark.parametrize("cold", [True, False])
@pytest.mark.parametrize("count", [1, 32, 100])
def test_the_time_of_the_host_is_left_out(machine, gpu, cold, count):
    samples = gpu.time(kernel(machine, gpu, host_us=100), count, cold=cold)
    assert [sample.microseconds for sample in samples] == pytest.approx([KERNEL_US] * count)
    assert not any(sample.waited_for_host for sample in samples)


@pytest.mark.parametrize("cold", [True, False])
def test_exactly_the_samples_that_hold_time_of_the_host_say_so(machine, gpu, cold):
    samples = gpu.time(kernel(machine, gpu, host_us=400), 32, cold=cold)
    waited = [sample.waited_for_host for sample in samples]
    assert set(waited) == {True, False}
    assert waited == [sample.microseconds > KERNEL_US + 0.001 for sample in samples]


def test_the_queue_is_drained_before_it_grows_long(machine, gpu):
    gpu.time(kernel(machine, gpu), 100, cold=True)
    assert machine.queued.count("synchronize") == 4


@pytest.mark.parametrize(("cache_mib", "flush_mib"), [(50, 256), (200, 400)])
def test_a_flush_outweighs_the_cache_and_is_not_counted_as_free(machine, cache_mib, flush_mib):
    card = machine.cards[0]
    card["l2CacheSize"] = cache_mib << 20
    assert Gpu(0).free_bytes() == card["totalGlobalMem"] - (flush_mib << 20)


def test_describing_a_card_does_no_work_on_it(machine):
    assert Gpu(1).describe() == {
        "name": "host double (not a GPU)",
        "model": "sm_90",
        "cores": 4,
        "cache_bytes": 1 << 20,
        "memory_bytes": 4 << 30,
        "clock_mhz": 1500,
        "twins": {"FFFF:00:00.0": 0, "FFFF:01:00.0": 1},
    }
    assert (machine.streams, machine.allocations, machine.device) == (set(), {}, 0)


@pytest.mark.parametrize("difference", [{"name": b"another"}, {"multiProcessorCount": 2}])
def test_another_kind_of_card_is_no_twin(machine, difference):
    machine.cards[0] |= difference
    assert Gpu(1).describe()["twins"] == {"FFFF:01:00.0": 1}


def test_work_goes_to_the_card_that_was_asked_for(machine):
    Gpu(1).free_bytes()
    assert [device for device, _ in machine.allocations.values()] == [1]


def test_a_card_that_is_not_there_is_unavailable(machine):
    with pytest.raises(Unavailable, match="no gpu:2: 2 visible"):
        Gpu(2)


def test_without_cupy_the_gpu_is_unavailable_with_advice(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(Unavailable, match=r"CuPy cannot be loaded.*pip install"):
        Gpu(0)
