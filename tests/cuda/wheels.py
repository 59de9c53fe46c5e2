"""The large libraries that these tests need. Asking for one that is absent skips the test."""

import shutil
from importlib import metadata
from pathlib import Path

import pytest

# A header from each wheel that cudnn.h and cublas_v2.h draw on.
_HEADERS = {
    "nvidia-cudnn-cu13": "cudnn.h",
    "nvidia-cublas": "cublas_v2.h",
    "nvidia-cuda-runtime": "cuda_runtime_api.h",
    "nvidia-cuda-crt": "crt/host_defines.h",
    "nvidia-cuda-cccl": "nv/target",
}


def _installed(wheel, pattern):
    try:
        files = metadata.files(wheel)
    except metadata.PackageNotFoundError:
        pytest.skip(f"needs the wheel {wheel}")
    return next(Path(file.locate()) for file in files if file.match(pattern))


def cudnn_library():
    return _installed("nvidia-cudnn-cu13", "libcudnn.so.9")


def cublas_library():
    return _installed("nvidia-cublas", "libcublas.so.13")


def include_dirs():
    """The folders of NVIDIA's headers, which are of no use without a compiler."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    folders = (
        _installed(wheel, f"include/{header}").parents[header.count("/")]
        for wheel, header in _HEADERS.items()
    )
    return list(dict.fromkeys(folders))
