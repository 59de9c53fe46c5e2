"""What the backend `auto` means on this machine."""

import shutil
import subprocess
from collections.abc import Callable

from layermark.core.errors import Unavailable, warn
from layermark.measure.records import Record


def has_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return bool(tool and b"GPU 0" in subprocess.run([tool, "-L"], capture_output=True).stdout)


def automatic_backend(probe: Callable[[str, str], Record], device_kind: str | None) -> str:
    if device_kind == "gpu":
        return "cudnn"
    if device_kind is None and has_nvidia_gpu():
        try:
            probe("cudnn", "gpu")
            return "cudnn"
        except Unavailable as error:
            warn(f"there is an NVIDIA GPU, but the CPU will be measured instead. {error}")
    try:
        probe("onednn", "cpu")
        return "onednn"
    except Unavailable as error:
        warn(f"oneDNN cannot be loaded, so the plain NumPy baseline will be measured. {error}")
    return "numpy"
