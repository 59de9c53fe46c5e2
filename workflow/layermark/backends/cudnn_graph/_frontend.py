"""NVIDIA's frontend, loaded onto the cuDNN that we found; its handle and its graphs."""

import sys
from functools import cached_property
from importlib import import_module
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from layermark.backends._shared.nvidia import (
    CUDNN_VERSIONS,
    check_card,
    load_compiler,
    load_cudnn,
    unavailable,
)
from layermark.backends.cudnn_graph._graph import Graph, Member, Operand, View
from layermark.core.axes import Precision
from layermark.core.errors import Unavailable
from layermark.devices.base import Library
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import CUDA
from layermark.devices.native import Api, NativeLibrary, load

CUBLASLT = Api("size_t cublasLtGetVersion();", "", {})

# From and below. Plans are listed by the wording of its refusals, which is tested on these.
_VERSIONS = ((1, 23), (1, 27))
_DATA_TYPES = {
    "float16": "HALF",
    "float32": "FLOAT",
    "float8_e4m3fn": "FP8_E4M3",
    "float8_e5m2": "FP8_E5M2",
}


class Frontend:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        library = load_cudnn()
        native = NativeLibrary(library, CUDNN_VERSIONS, unavailable)
        version = native("cudnnGetVersion")
        if version // 10000 != 9:
            raise Unavailable(f"{native.path} is cuDNN {version}, and 9.x is needed")
        check_card(gpu, version)
        cuda = native("cudnnGetCudartVersion") // 1000
        cublaslt = _load_what_is_opened_later(cuda)
        self.cudnn = _import_frontend()
        # The frontend opens the cuDNN wheel in site-packages if there is one, and has no public way
        # to name another. Without its private setter, a row could claim the library that the user
        # named and time the wheel. It looks each function up at the first call, so this is in time.
        self.cudnn._compiled_module._set_dlhandle_cudnn(library._handle)
        self.versions = {
            "cudnn": Library(f"9.{version // 100 % 100}.{version % 100}", native.path),
            "cudnn_frontend": Library(self.cudnn.__version__, str(self.cudnn.__file__)),
            "nvrtc": load_compiler(cuda),
            "cublaslt": cublaslt,
        }

    @cached_property
    def handle(self) -> int:
        stream = self.gpu.stream.ptr  # first, for a handle belongs to the current device
        handle: int = self.cudnn.create_handle()
        self.cudnn.set_stream(handle=handle, stream=stream)
        return handle

    def lower(self, graph: Graph, precision: Precision) -> Any:
        """The frontend's own graph, checked by cuDNN. It has no plans yet."""
        types, (major, minor) = self.cudnn.data_type, self.gpu.capability
        lowered = self.cudnn.pygraph(
            io_data_type=self._data_type(precision.dtype),
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=self.handle,
            sm_version=10 * major + minor,  # or it would look for a CUDA runtime to ask
        )
        uids, made = count(1), dict[Operand, Any]()

        def described(tensor: Any, view: View) -> Any:
            tensor.set_data_type(self._data_type((view.format or precision).dtype))
            return tensor.set_dim(view.shape).set_stride(view.strides).set_uid(next(uids))

        def argument(given: Any) -> Any:
            if isinstance(given, Member):
                return getattr(getattr(self.cudnn._compiled_module, given.enum), given.name)
            return made[given] if isinstance(given, View) else given

        for view in graph.inputs:
            made[view] = described(lowered.tensor(view.shape, view.strides), view)
        unit = [1] * len(graph.inputs[0].shape)
        for uid, scalar in enumerate(graph.scalars, len(graph.views) + 1):
            made[scalar] = lowered.tensor(unit, unit, types.FLOAT, is_pass_by_value=True, uid=uid)
        between = graph.results[0] if graph.multiplies else graph.inputs[0]
        for each in graph.operations:
            operands = (made.get(operand) or argument(operand) for operand in each.operands)
            settings = {key: argument(value) for key, value in each.settings.items()}
            made[each] = getattr(lowered, each.method)(*operands, **settings)
            if each.result:
                made[each].set_dim(each.result.shape).set_stride(each.result.strides)
                made[each].set_data_type(self._data_type((each.result.format or precision).dtype))
            elif each not in graph.ends:
                made[each].set_dim(between.shape).set_stride(between.strides)
                made[each].set_data_type(settings.get("compute_data_type", types.FLOAT))
        for each, views in graph.ends.items():
            results = made[each] if isinstance(made[each], list) else [made[each]]
            for tensor, result in zip(results, views, strict=True):
                if result:
                    described(tensor, result).set_output(True)
        lowered.validate()
        lowered.build_operation_graph()
        return lowered

    def _data_type(self, dtype: DTypeLike) -> Any:
        name = np.dtype(dtype).name
        return getattr(self.cudnn.data_type, _DATA_TYPES.get(name, name.upper()))


def _load_what_is_opened_later(cuda: int) -> Library:
    """Load what cuDNN and the frontend open by name in mid-case. Returns cuBLASLt's version.

    Without cuBLASLt, cuDNN ends the process at its first heuristic. The frontend opens the CUDA
    runtime for attention's backward pass, and does not look among the wheels.
    """
    load("cudart", f"libcudart.so.{cuda}", CUDA.advice)
    library = load("cublaslt", f"libcublasLt.so.{cuda}", CUDA.advice)
    cublaslt = NativeLibrary(library, CUBLASLT, unavailable)
    number = cublaslt("cublasLtGetVersion")
    return Library(f"{number // 10000}.{number // 100 % 100}.{number % 100}", cublaslt.path)


def _import_frontend() -> ModuleType:
    # The frontend imports PyTorch wherever that is installed, and has no switch for it. That costs
    # every worker seconds, and a PyTorch for another CUDA brings a second runtime, at which the
    # frontend gives up ("Multiple libcudart libraries found"). None in `sys.modules` is the
    # language's documented way to make one import fail, and is taken out again at once.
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
