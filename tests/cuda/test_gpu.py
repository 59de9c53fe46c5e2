"""The GPU as a device: finding it and describing it."""

import sys

import pytest

from layermark.core.errors import Unavailable
from layermark.devices.gpu import Gpu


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
        "nvml": {
            "driver": "580.0",
            "power_limit_w": 700,
            "max_sm_clock_mhz": 1500,
            "max_memory_clock_mhz": 2000,
        },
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


def test_the_library_that_cupy_misses_is_named(monkeypatch):
    def import_module(_):
        raise ImportError("===\nFailed to import CuPy.") from ImportError("libamdhip64.so.7")

    monkeypatch.setattr("layermark.devices.gpu.import_module", import_module)
    with pytest.raises(Unavailable, match=r"CuPy cannot be loaded: libamdhip64\.so\.7"):
        Gpu(0)
