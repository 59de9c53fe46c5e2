"""Refusing a time that no algorithm could reach on the device."""

from collections.abc import Callable

import numpy as np

from layermark.backends.kernel import Foul
from layermark.core.axes import Precision
from layermark.core.case import Case
from layermark.core.tensors import Array
from layermark.devices.base import Device, Launch
from layermark.devices.host import usable_cores

# No roof, with its margin, is below these rates, so a slower kernel needs none measured.
_SLOW_BYTES_PER_US = {"cpu": 5e4, "card": 1e6}
_SLOW_FLOPS_PER_US = {"cpu": 5e5, "card": 5e7}
_WRITING_MARGIN = 8  # over a plain copy, which also reads, and may not use the best instructions
_ALGORITHM_MARGIN = 64  # FFT and Winograd save far less, even for large filters
_NARROW_MARGIN = 32  # of matrix units in a narrow type, over float32
_COPIED_BYTES = (1 << 16, 1 << 26)  # a smaller copy is all overhead, and a larger one no slower


def check_roof(
    device: Device, case: Case, time_us: float, upload: Callable[[Array], Array]
) -> None:
    """Every kernel must write its outputs, and do a share of the direct algorithm's arithmetic."""
    is_cpu = device.kind == "cpu"
    kind, cores = ("cpu", usable_cores()) if is_cpu else ("card", 1)  # as if each were idle
    specs = (spec for name, spec in case.outputs.items() if name not in case.inputs)
    written = sum(spec.least_bytes(case.precision) for spec in specs)
    if written > _SLOW_BYTES_PER_US[kind] * time_us:
        size = int(np.clip(written, *_COPIED_BYTES))
        source, target = (upload(np.ones(size // 4, np.float32)) for _ in range(2))
        rate = size / _least_us(device, lambda: target.__setitem__(..., source))
        if written > _WRITING_MARGIN * cores * rate * time_us:
            _refuse(time_us, f"writing {written / time_us / 1e3:,.0f} GB/s", f"{rate / 1e3:,.0f}")
    if case.flops > _SLOW_FLOPS_PER_US[kind] * time_us:
        side = 256 if is_cpu else 2048
        matrix = upload(np.ones((side, side), np.float32))
        rate = 2 * side**3 / _least_us(device, lambda: matrix @ matrix)
        margin = _ALGORITHM_MARGIN * (1 if case.precision is Precision.F32 else _NARROW_MARGIN)
        if case.flops > margin * cores * rate * time_us:
            _refuse(time_us, f"{case.flops / time_us / 1e6:,.3g} TFLOP/s", f"{rate / 1e6:,.3g}")


def _least_us(device: Device, run: Launch) -> float:
    run()
    return min(s.microseconds for s in device.sampler(run, cold=False, capturable=False).take(7))


def _refuse(time_us: float, claimed: str, measured: str) -> None:
    raise Foul(
        f"{time_us:.3g} µs would mean {claimed}, and the device's measured roof is {measured}: no "
        "algorithm is that much faster, so some of the work was not in the timed call"
    )
