"""The loaded library, and the threads that run it."""

import ctypes
import math
import os
import platform
import re
from pathlib import Path
from typing import Any

from layermark.backends.libxsmm._api import XSMM
from layermark.backends.libxsmm._team import Team, address_of
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.native import NativeLibrary, load

_ADVICE = (
    "Install LIBXSMM 1.17, since 2.0 has no layers: run the workflow with `--sdm conda`, or "
    "`conda create -p DIR -c conda-forge libxsmm=1.17` and name DIR/lib/libxsmm.so.1 under "
    "`libraries`"
)


class Xsmm:
    def __init__(self) -> None:
        if platform.machine() != "x86_64":
            raise Unavailable("LIBXSMM 1.17 generates code for x86-64 only")
        conda = [home] if (home := os.environ.get("CONDA_PREFIX")) else []
        self._handle = load("libxsmm", "libxsmm.so.1", _ADVICE, conda)
        self.call = NativeLibrary(self._handle, XSMM, self.failure)
        path = Path(self.call.path)
        # No function tells the version, and other versions have other structures.
        if not re.fullmatch(r"libxsmm\.so\.1\.17(\.\d+)*", path.name):
            raise Unavailable(f"{path} is not libxsmm.so.1.17, or a link to it. {_ADVICE}")
        self.version = path.name.removeprefix("libxsmm.so.")
        self.call("libxsmm_init")
        if not self.has("AVX2"):
            raise Unavailable(f"LIBXSMM's layers need AVX2, and its target here is {self.target}")
        self.team = Team(str(path.parents[1]))

    @property
    def target(self) -> str:
        """The instructions that it generates, which LIBXSMM_TARGET can lower."""
        return str(self.call("libxsmm_get_target_arch").decode())

    def has(self, instructions: str) -> bool:
        needed = XSMM.macros[f"LIBXSMM_X86_{instructions}"]
        return bool(self.call("libxsmm_get_target_archid") >= needed)

    def block(self, channels: int) -> int:
        """How many channels it keeps together."""
        widest = 64 if self.has("AVX512_CORE") else 32
        return channels if channels < widest else math.gcd(channels, widest)

    def check_bf16_products(self) -> None:
        if not self.has("AVX512_CORE"):
            raise Unsupported("LIBXSMM multiplies bf16 only on a CPU with AVX-512")

    def get(self, function: str, *arguments: object) -> Any:
        """Call a function that leaves its status in a last argument."""
        status = ctypes.c_uint()
        result = self.call(function, *arguments, ctypes.byref(status))
        if status.value:
            raise self.failure(function, status.value)
        return result

    def address(self, function: str) -> int:
        return address_of(getattr(self._handle, function))

    def failure(self, function: str, status: int) -> Exception:
        return RuntimeError(f"{function}: {self.call('libxsmm_dnn_get_error', status).decode()}")
