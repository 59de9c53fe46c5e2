"""Making sure that both sides call the same cuDNN."""

import os
import re
from pathlib import Path

from layermark.core.errors import Unavailable
from layermark.devices.native import override_variable

MAPS = Path("/proc/self/maps")


def _mapped() -> list[Path]:
    """The front library, if it is loaded, and those that it loads as they are needed."""
    found = re.findall(r" (/.*/libcudnn\w*\.so[.\d]*)$", MAPS.read_text(), re.MULTILINE)
    return sorted(map(Path, set(found)))


def _fronts(files: list[Path]) -> list[Path]:
    return [file for file in files if file.name.startswith("libcudnn.so")]


def adopt_cudnn() -> None:
    """Have our backends load the one that PyTorch has loaded."""
    for file in _fronts(_mapped()):
        os.environ.setdefault(override_variable("cudnn"), str(file))


def check_one_cudnn() -> None:
    files = _mapped()
    if len(_fronts(files)) != 1 or len({file.parent for file in files}) != 1:
        raise Unavailable(
            f"both sides must share one cuDNN, but the process has {list(map(str, files))}. "
            f"Take any other off LD_LIBRARY_PATH, and unset {override_variable('cudnn')}"
        )
