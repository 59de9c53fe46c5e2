"""What the backends on cuDNN share: finding it, its statuses, and what a card cannot do."""

import ctypes
import os
from pathlib import Path

from layermark.backends.releases import Releases
from layermark.core.axes import Precision
from layermark.core.case import Case
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.base import Library
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import CUDA
from layermark.devices.native import OUT, Api, NativeLibrary, load

CUDNN_RELEASES = Releases("cudnn", "lib/libcudnn.so.9")
CUDNN_VERSIONS = Api("size_t cudnnGetVersion(); size_t cudnnGetCudartVersion();", "", {})
NVRTC = Api("nvrtcResult nvrtcVersion(int *, int *);", "nvrtcResult", {"nvrtcResult": {}})


def unavailable(function: str, status: int) -> Exception:
    return Unavailable(f"{function} failed with status {status}")


def cudnn_failure(status: str, message: str) -> Exception:
    """What one of cuDNN's statuses, given by its name, means for a case."""
    if status.startswith("CUDNN_STATUS_NOT_SUPPORTED") and not is_broken_installation(status):
        return Unsupported(message)
    return MemoryError(message) if status.endswith("ALLOCATION_FAILED") else RuntimeError(message)


def is_broken_installation(status: str) -> bool:
    """cuDNN counts most of these as kinds of NOT_SUPPORTED, but they say nothing about the case."""
    causes = ("INCOMPATIBLE_CUDA", "PREREQUISITE_MISSING", "SUBLIBRARY")
    return any(cause in status for cause in causes)


def load_cudnn() -> ctypes.CDLL:
    return load("cudnn", "libcudnn.so.9", CUDA.advice)


def loaded_cudnn() -> str:
    """The file of the cuDNN that this process has loaded already. It is empty if there is none."""
    try:
        library = ctypes.CDLL("libcudnn.so.9", os.RTLD_NOLOAD)
    except OSError:
        return ""
    return NativeLibrary(library, CUDNN_VERSIONS, unavailable).path


def load_compiler(cuda: int) -> Library:
    """Without NVRTC, cuDNN would quietly leave out every engine that it compiles for a case."""
    nvrtc = NativeLibrary(load("nvrtc", f"libnvrtc.so.{cuda}", CUDA.advice), NVRTC, unavailable)
    minor = ctypes.c_int()
    version = f"{nvrtc('nvrtcVersion', OUT, ctypes.pointer(minor))}.{minor.value}"
    # NVRTC 13.0's wheel does not look for this in its own folder, and then compiles nothing.
    if (builtins := Path(nvrtc.path).with_name(f"libnvrtc-builtins.so.{version}")).exists():
        ctypes.CDLL(str(builtins))
    return Library(version, nvrtc.path)


def check_card(gpu: Gpu, version: int) -> None:
    """`version` is that of cudnnGetVersion."""
    if gpu.capability < (7, 5) and version >= 91100:
        raise Unavailable(
            "cuDNN 9.11 and later have no kernels for a card older than Turing. "
            "Use CUDA 12, and `pip install 'nvidia-cudnn-cu12<9.11'`"
        )


def check_winograd_13x13(precision: Precision) -> None:
    """For a kernel with the tiles that cuDNN takes for 5x5 filters."""
    if precision is Precision.F32:
        raise Unsupported(
            "cuDNN's Winograd for 5x5 filters has 13x13 tiles, which lose more accuracy than f32 "
            "allows (about 150 times the limit, by simulation)"
        )


def check_tf32_override(precision: Precision) -> None:
    if precision is Precision.TF32 and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        raise Unsupported("NVIDIA_TF32_OVERRIDE=0 switches tf32 off")


def check_case(gpu: Gpu, case: Case) -> None:
    check_tf32_override(case.precision)
    if case.precision is Precision.TF32 and gpu.capability < (8, 0):
        raise Unsupported("this card has no tf32, and would run the case in f32")
