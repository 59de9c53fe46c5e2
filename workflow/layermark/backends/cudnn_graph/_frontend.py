"""NVIDIA's frontend, loaded onto the cuDNN that we found; its handle and its graphs."""

import sys
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

from layermark.backends.base import Library
from layermark.backends.cudnn_graph._graph import Graph
from layermark.backends.gpu import Gpu
from layermark.backends.gpu_platforms import CUDA
from layermark.backends.native import Api, NativeLibrary
from layermark.backends.nvidia import check_card, load_compiler, load_cudnn, unavailable
from layermark.core.axes import Precision
from layermark.core.errors import Unavailable

CUDNN = Api("size_t cudnnGetVersion(); size_t cudnnGetCudartVersion();", "", {})

# From and below. Plans are listed by the wording of its refusals, which is tested on these.
_VERSIONS = ((1, 23), (1, 27))
_DATA_TYPES = {Precision.F16: "HALF", Precision.BF16: "BFLOAT16"}


class Frontend:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        library = load_cudnn()
        native = NativeLibrary(library, CUDNN, unavailable)
        version = native("cudnnGetVersion")
        if version // 10000 != 9:
            raise Unavailable(f"{native.path} is cuDNN {version}, and 9.x is needed")
        check_card(gpu, version)
        self.cudnn = _import_frontend()
        # It has opened a cuDNN of its own choice, but looks a function up only at its first call.
        self.cudnn._compiled_module._set_dlhandle_cudnn(library._handle)
        self.versions = {
            "cudnn": Library(f"9.{version // 100 % 100}.{version % 100}", native.path),
            "cudnn_frontend": Library(self.cudnn.__version__, str(self.cudnn.__file__)),
            "nvrtc": load_compiler(native("cudnnGetCudartVersion") // 1000),
        }

    @cached_property
    def handle(self) -> int:
        stream = self.gpu.stream.ptr  # first, for a handle belongs to the current device
        handle: int = self.cudnn.create_handle()
        self.cudnn.set_stream(handle=handle, stream=stream)
        return handle

    def lower(self, graph: Graph, precision: Precision) -> Any:
        """The frontend's own graph, checked by cuDNN. It has no plans yet."""
        types, modes = self.cudnn.data_type, self.cudnn._compiled_module.convolution_mode
        lowered = self.cudnn.pygraph(
            io_data_type=getattr(types, _DATA_TYPES.get(precision, "FLOAT")),
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=self.handle,
        )
        *operands, result = graph.views
        tensors = (
            lowered.tensor(dim=view.shape, stride=view.strides, uid=uid)
            for uid, view in enumerate(operands, 1)
        )
        so_far: list[Any] = []
        for method, views, settings in graph.operations:
            if mode := settings.get("convolution_mode"):
                settings = {**settings, "convolution_mode": getattr(modes, mode)}
            value = getattr(lowered, method)(*so_far, *(next(tensors) for _ in views), **settings)
            so_far = [value.set_dim(result.shape).set_stride(result.strides)]
        so_far[0].set_output(True).set_uid(len(graph.views))
        lowered.validate()
        lowered.build_operation_graph()
        return lowered


def _import_frontend() -> ModuleType:
    # It would import PyTorch, which takes seconds and brings CUDA libraries of its own.
    hides_torch = "torch" not in sys.modules
    if hides_torch:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        cudnn = import_module("cudnn")
    except ImportError as error:
        raise Unavailable(f"nvidia-cudnn-frontend is missing: {error}. {CUDA.advice}") from None
    finally:
        if hides_torch:
            del sys.modules["torch"]
    version = getattr(cudnn, "__version__", "0")  # a mere folder called cudnn imports too
    if not _VERSIONS[0] <= tuple(map(int, version.split(".")[:2])) < _VERSIONS[1]:
        wanted = "nvidia-cudnn-frontend>={}.{},<{}.{}".format(*_VERSIONS[0], *_VERSIONS[1])
        raise Unavailable(f"cuDNN's frontend is at version {version}: `pip install '{wanted}'`")
    return cudnn
