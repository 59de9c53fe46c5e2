"""What the backend `auto` means on this machine."""

import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from layermark.core.contender import Contender
from layermark.core.errors import Unavailable, warn
from layermark.store.records import Record

_VENDORS = {"cudnn": "NVIDIA", "miopen": "AMD"}
_AMD_DRIVER = Path("/dev/kfd")
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def nvidia_listing() -> bytes:
    tool = shutil.which("nvidia-smi")
    return subprocess.run([tool, "-L"], capture_output=True).stdout if tool else b""


def has_nvidia_gpu() -> bool:
    return b"GPU 0" in nvidia_listing()


def _has_amd_gpu() -> bool:
    """The driver lists CPUs too, which have no SIMD units. A container may see only the list."""
    for node in _AMD_NODES.glob("*/properties") if _AMD_DRIVER.exists() else ():
        with suppress(OSError):  # a card that a scheduler has given to another job
            if re.search(r"^simd_count [1-9]", node.read_text(), re.MULTILINE):
                return True
    return False


def gpu_backend() -> str | None:
    """That of the vendor whose GPU this host has, NVIDIA first. No library is loaded."""
    return "cudnn" if has_nvidia_gpu() else "miopen" if _has_amd_gpu() else None


def automatic_backend(probe: Callable[[Contender, str], Record], device_kind: str | None) -> str:
    if device_kind not in (None, "cpu", "gpu"):
        return "torch"  # the only way to any other kind
    if device_kind == "gpu":
        return gpu_backend() or "cudnn"
    if device_kind is None and (backend := gpu_backend()):
        try:
            probe(Contender(backend), "gpu")
            return backend
        except Unavailable as error:
            found = f"there is an {_VENDORS[backend]} GPU"
            warn(f"{found}, but the CPU will be measured instead. {error}")
    try:
        probe(Contender("onednn"), "cpu")
        return "onednn"
    except Unavailable as error:
        warn(f"oneDNN cannot be loaded, so the plain NumPy baseline will be measured. {error}")
    return "numpy"
