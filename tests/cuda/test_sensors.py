"""What NVML adds to a round."""

import inspect
import sys
from uuid import UUID

import pytest

from layermark.backends import backend_type
from layermark.core.result import Conditions, Status
from layermark.devices.nvml import Location, Sensors
from tests.cuda.fake import pynvml as fake
from tests.in_process import measure

LAYER = "bypass n=1 c=8"  # 12 us in the double


def timed(backend, **options):
    result = measure(backend, LAYER, timed=True, **options)
    assert result.status is Status.OK
    return result.conditions[0], result.flags


def test_clocks_are_read_under_the_load_and_from_the_card_in_use(machine):
    machine.sensors[1]["sm_mhz"] = 1234
    conditions, flags = timed(backend_type("cudnn")(1))
    assert (conditions.sm_clock_mhz, conditions.memory_clock_mhz) == (1234, 2000)
    assert (conditions.other_processes, flags) == (0, ())


@pytest.mark.parametrize(
    ("bits", "reasons"), [(0x1 | 0x2, ()), (0x4 | 0x40, ("hardware_thermal", "power_cap"))]
)
def test_throttling_is_flagged_but_not_idling_or_a_set_clock(cudnn, machine, bits, reasons):
    machine.sensors[0]["throttle_bits"] = bits
    conditions, flags = timed(cudnn)
    assert (conditions.throttle_reasons, "throttled" in flags) == (reasons, bool(reasons))


@pytest.mark.parametrize(
    ("computing", "drawing", "others"),
    [
        ([7, 8, 9], {}, 2),
        ([7], {7: 90, 5: 30}, 1),
        ([7], {4: 0, 5: 2}, 0),  # an idle desktop
        ([0, 0], None, 1),
        ([], {}, None),
    ],
)
def test_other_processes_on_the_card_are_counted(cudnn, machine, computing, drawing, others):
    machine.sensors[0] |= {"computing": computing, "drawing": drawing}
    conditions, flags = timed(cudnn)
    assert (conditions.other_processes, "contended" in flags) == (others, bool(others))


def test_a_mig_instance_has_its_own_lock_and_processes_and_no_energy(machine):
    uuids = [UUID(bytes=bytes([number]) * 16) for number in (1, 2)]
    for card, uuid in zip(machine.cards, uuids, strict=True):
        card |= {"name": b"NVIDIA A100-SXM4-40GB MIG 1g.5gb", "uuid": uuid.bytes}
    machine.sensors[0]["computing"] = [7, 8]  # the whole card
    machine.sensors[1] |= {"uuid": f"MIG-{uuids[1]}", "computing": [8], "sm_mhz": None}
    backend = backend_type("cudnn")(1)
    twins = {f"FFFF:00:00.0-{uuid.hex}": ordinal for ordinal, uuid in enumerate(uuids)}
    assert backend.device.describe()["twins"] == twins
    conditions, flags = timed(backend, cache="hot")
    assert (conditions.other_processes, conditions.energy_uj, flags) == (0, None, ())
    assert conditions.sm_clock_mhz == 1400


def test_a_uuid_that_is_cut_short_at_a_zero_byte_gives_the_same_lock():
    whole, cut = (Location.of("bus", "A100 MIG 1g.5gb", uuid) for uuid in ("a00b00cd", "a00b"))
    assert whole.lock_name == cut.lock_name == "bus-a00b"


@pytest.mark.parametrize("step_us", [20_000, 100_000])
def test_energy_is_the_power_times_the_time_of_a_call(cudnn, machine, step_us):
    machine.sensors[0]["energy_step_us"] = step_us
    assert timed(cudnn, cache="hot")[0].energy_uj == pytest.approx(400 * 12, rel=0.01)


def test_a_counter_that_loses_energy_when_it_is_read_is_hardly_disturbed(cudnn, machine):
    machine.sensors[0]["lost_by_reading_us"] = 10_000
    assert timed(cudnn, cache="hot")[0].energy_uj == pytest.approx(400 * 12, rel=0.015)


def test_there_is_no_energy_if_the_power_sensor_contradicts_the_counter(cudnn, machine):
    machine.sensors[0]["lost_by_reading_us"] = 100_000
    assert timed(cudnn, cache="hot")[0].energy_uj is None


@pytest.mark.parametrize(("cache", "step_us"), [("cold", 20_000), ("hot", 400_000), ("hot", None)])
def test_there_is_no_energy_among_flushes_or_without_a_counter_that_resolves_it(
    cudnn, machine, cache, step_us
):
    machine.sensors[0]["energy_step_us"] = step_us
    assert timed(cudnn, cache=cache)[0].energy_uj is None


def test_without_nvml_there_are_times_and_the_description_says_why_no_more(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    cudnn = backend_type("cudnn")()
    conditions, _ = timed(cudnn, cache="hot")
    assert conditions == Conditions(conditions.floor_us, conditions.launch_us)
    assert cudnn.device.describe()["nvml"] == {"unavailable": "nvidia-ml-py is not installed"}


def test_the_fake_offers_nothing_that_the_real_one_lacks():
    real = pytest.importorskip("pynvml", reason="needs the wheel nvidia-ml-py")
    for name, ours in vars(fake).items():
        if name.lower().startswith("nvml") and not inspect.isclass(ours):
            face = inspect.signature if callable(ours) else int
            assert face(ours) == face(getattr(real, name)), name


def test_the_real_nvml_tells_nothing_of_a_card_that_is_not_there():
    pytest.importorskip("pynvml", reason="needs the wheel nvidia-ml-py")
    sensors = Sensors(Location("FFFF:FF:1F.0"))
    assert sensors.describe()["unavailable"]
    assert (sensors.clocks(), sensors.millijoules(), sensors.other_processes()) == (None,) * 3
