"""Loading MIOpen and rocBLAS, their handles, and what their statuses mean."""

import ctypes
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, cached_property, partial

from layermark.backends.miopen._api import MIOPEN, ROCBLAS
from layermark.backends.miopen._solvers import solver_name
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.base import Library
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import ROCM
from layermark.devices.native import OUT, Api, NativeLibrary, load

# The release that envs/rocm.yaml's CuPy is built for. Later ones of its series keep its ABI.
ROCM_SERIES = 7
_FIRST_MIOPEN = (3, 5, 0)
_ROCBLAS_SERIES = 5
_ROCBLAS_WORKSPACE_BYTES = 128 << 20  # the most that it takes by default

_MEANINGS: dict[str, type[Exception]] = {
    "miopenStatusAllocFailed": MemoryError,
    "miopenStatusNotImplemented": Unsupported,
    "miopenStatusUnsupportedOp": Unsupported,
    "rocblas_status_memory_error": MemoryError,
    "rocblas_status_not_implemented": Unsupported,
}


class MiopenLibraries:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        series = gpu.runtime.driverGetVersion() // 10**7
        _require(series == ROCM_SERIES, f"the host has ROCm {series}")

        miopen = _load("miopen", "libMIOpen.so.1")
        self.miopen = _bound(miopen, MIOPEN, "miopenGetErrorString")
        self.solver_name: Callable[[int], str] = cache(partial(solver_name, miopen))
        parts = [ctypes.c_size_t() for _ in range(3)]
        self.miopen("miopenGetVersion", *map(ctypes.pointer, parts))
        version = tuple(part.value for part in parts)
        ours = Library(".".join(map(str, version)), self.miopen.path)
        _require(version >= _FIRST_MIOPEN, f"{ours.path} is MIOpen {ours.version}")
        # tf32 came during the life of the next version, which several ROCm releases share.
        self.may_have_tf32 = version > _FIRST_MIOPEN

        rocblas = _load("rocblas", f"librocblas.so.{_ROCBLAS_SERIES}")
        self.rocblas = _bound(rocblas, ROCBLAS, "rocblas_status_to_string")
        text = ctypes.create_string_buffer(256)
        self.rocblas("rocblas_get_version_string", text, len(text))
        self.versions = {"miopen": ours, "rocblas": Library(text.value.decode(), self.rocblas.path)}

    @cached_property
    def miopen_handle(self) -> int:
        handle: int = self.miopen("miopenCreateWithStream", OUT, self.gpu.stream.ptr)
        return handle

    @cached_property
    def rocblas_handle(self) -> int:
        stream = self.gpu.stream.ptr  # first, for a handle belongs to the current device
        handle: int = self.rocblas("rocblas_create_handle", OUT)
        self.rocblas("rocblas_set_stream", handle, stream)
        # Without one, rocBLAS 5.0 and 5.1.0 allocate and free inside the timed call.
        workspace = self.gpu.allocate(_ROCBLAS_WORKSPACE_BYTES, ExitStack())
        self.rocblas("rocblas_set_workspace", handle, workspace, _ROCBLAS_WORKSPACE_BYTES)
        return handle


def _require(holds: bool, found: str) -> None:
    if not holds:
        raise Unavailable(f"{found}, but ROCm {ROCM_SERIES} is needed. {ROCM.advice}")


def _load(library: str, soname: str) -> ctypes.CDLL:
    homes = [os.environ.get("ROCM_HOME"), os.environ.get("ROCM_PATH"), "/opt/rocm"]
    return load(library, soname, ROCM.advice, list(filter(None, homes)))


def _bound(handle: ctypes.CDLL, api: Api, naming: str) -> NativeLibrary:
    """Neither library keeps a reason: MIOpen prints its own on standard error."""

    def failure(function: str, status: int) -> Exception:
        name = library(naming, status).decode()
        return _MEANINGS.get(name, RuntimeError)(f"{function}: {name}")

    library = NativeLibrary(handle, api, failure)
    return library
