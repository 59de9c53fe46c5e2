"""Loading cuDNN and cuBLAS, their handles, and what their statuses mean."""

import ctypes
from contextlib import ExitStack, suppress
from functools import cached_property

from layermark.backends._shared.nvidia import cudnn_failure, load_compiler, load_cudnn
from layermark.backends.cudnn._api import CUBLAS, CUDNN
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.base import Library
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import CUDA
from layermark.devices.native import OUT, NativeLibrary, load

_CUBLAS_WORKSPACE_BYTES = 32 << 20  # what NVIDIA recommends since Hopper


class CudnnLibraries:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.cudnn = NativeLibrary(load_cudnn(), CUDNN, self._cudnn_failure)
        version = self.cudnn("cudnnGetVersion")
        if version // 10000 != 9:
            raise Unavailable(f"{self.cudnn.path} is cuDNN {version}, and 9.x is needed")
        cuda = self.cudnn("cudnnGetCudartVersion") // 1000
        with suppress(Unavailable):  # now, or cuDNN would gain engines when CuPy first compiles
            load_compiler(cuda)
        cublas = load("cublas", f"libcublas.so.{cuda}", CUDA.advice)
        self.cublas = NativeLibrary(cublas, CUBLAS, self._cublas_failure)
        parts = ("MAJOR_VERSION", "MINOR_VERSION", "PATCH_LEVEL")
        cublas_version = ".".join(str(self.cublas("cublasGetProperty", p, OUT)) for p in parts)
        self.versions = {
            "cudnn": Library(f"9.{version // 100 % 100}.{version % 100}", self.cudnn.path),
            "cublas": Library(cublas_version, self.cublas.path),
        }

    @cached_property
    def cudnn_handle(self) -> int:
        stream = self.gpu.stream.ptr  # first, for a handle belongs to the current device
        handle: int = self.cudnn("cudnnCreate", OUT)
        self.cudnn("cudnnSetStream", handle, stream)
        return handle

    @cached_property
    def cublas_handle(self) -> int:
        stream = self.gpu.stream.ptr
        handle: int = self.cublas("cublasCreate_v2", OUT)
        self.cublas("cublasSetStream_v2", handle, stream)
        # After the stream, which resets it. Without one, cuBLAS allocates inside a CUDA graph.
        workspace = self.gpu.allocate(_CUBLAS_WORKSPACE_BYTES, ExitStack())
        self.cublas("cublasSetWorkspace_v2", handle, workspace, _CUBLAS_WORKSPACE_BYTES)
        # Otherwise the partial sums of a split product may be rounded to half precision.
        self.cublas("cublasSetMathMode", handle, "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION")
        return handle

    def _cudnn_failure(self, function: str, status: int) -> Exception:
        detail = ctypes.create_string_buffer(512)
        self.cudnn("cudnnGetLastErrorString", detail, len(detail))
        name = self.cudnn("cudnnGetErrorString", status).decode()
        message = " ".join(f"{function}: {name} {detail.value.decode(errors='replace')}".split())
        return cudnn_failure(name, message)

    def _cublas_failure(self, function: str, status: int) -> Exception:
        name = self.cublas("cublasGetStatusName", status).decode()
        meanings = {
            "CUBLAS_STATUS_ALLOC_FAILED": MemoryError,
            "CUBLAS_STATUS_ARCH_MISMATCH": Unsupported,
            "CUBLAS_STATUS_NOT_SUPPORTED": Unsupported,
        }
        return meanings.get(name, RuntimeError)(f"{function}: {name}")
