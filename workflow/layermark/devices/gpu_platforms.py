"""All that a GPU's device needs to know of its vendor. An installed CuPy is built for one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from layermark.devices.nvml import Location, NoSensors, Sensors


class Platform(NamedTuple):
    name: str
    vendor: str
    advice: str
    driver: str  # what a stack calls it
    model: Callable[[Mapping[str, Any]], str]  # from a card's properties
    sensors: Callable[[Location], Sensors]
    least_flush_bytes: int
    has_graphs: bool
    event_flags: int


CUDA = Platform(
    name="CUDA",
    vendor="NVIDIA",
    advice=(
        "To get the CUDA libraries, go to Layermark's checkout and run `make setup`, or "
        "`pip install '.[cuda13]'` (`[cuda12]` for a driver older than 580)"
    ),
    driver="cuda_driver",
    model=lambda card: f"sm_{card['major']}{card['minor']}",
    sensors=Sensors,
    least_flush_bytes=256 << 20,
    has_graphs=True,
    event_flags=0,
)

ROCM = Platform(
    name="ROCm",
    vendor="AMD",
    advice=(
        "For an AMD GPU, install ROCm 7 with MIOpen and rocBLAS on the host, and run "
        "`pip install '.[rocm]'` in Layermark's checkout"
    ),
    driver="hip",
    model=lambda card: card["gcnArchName"].decode().partition(":")[0],
    sensors=NoSensors,
    least_flush_bytes=512 << 20,  # HIP does not report the Infinity Cache, of up to 256 MiB
    has_graphs=False,  # CuPy cannot upload one
    event_flags=0x20000000,  # hipEventDisableSystemFence: or each writes back and empties caches
)
