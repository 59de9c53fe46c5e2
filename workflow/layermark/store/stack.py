"""A stack is what a number was measured on: the device, the libraries and the interpreter."""

import os
import platform
import sys

import numpy as np

from layermark import __version__
from layermark.backends.base import Backend
from layermark.store.records import Record

_IDENTIFYING = ("name", "model", "cores")
_ISA_CAPS = ("CPU_ISA", "CPU_ISA_HINTS", "LIBXSMM_TARGET")
_TUNING_VARIABLES = (
    *("OMP_PROC_BIND", "OMP_PLACES", "OMP_WAIT_POLICY", "GOMP_", "KMP_", "GLIBC_TUNABLES"),
    *("ONEDNN_", "DNNL_", "LIBXSMM_", "CUDNN_", "CUBLAS_", "NVIDIA_TF32_OVERRIDE"),
    *("MIOPEN_", "ROCBLAS_", "HIPBLASLT_", "HSA_OVERRIDE_GFX_VERSION"),
)


def describe(backend: Backend) -> Record:
    return {
        "device": backend.device.describe(),
        "libraries": {name: library._asdict() for name, library in backend.libraries.items()},
        "variables": {k: v for k, v in os.environ.items() if k.startswith(_TUNING_VARIABLES)},
        "system": platform.platform(),
        "python": {"version": platform.python_version(), "path": sys.executable},
        "numpy": np.__version__,
        "layermark": __version__,
    }


def software(stack: Record) -> Record:
    versions = {name: library["version"] for name, library in stack["libraries"].items()}
    capped = {name: value for name, value in stack["variables"].items() if name.endswith(_ISA_CAPS)}
    return versions | capped


def identity(stack: Record) -> Record:
    """What must agree for two numbers to share a label. Equal nodes of a cluster do agree."""
    return {f"device {key}": stack["device"][key] for key in _IDENTIFYING} | software(stack)
