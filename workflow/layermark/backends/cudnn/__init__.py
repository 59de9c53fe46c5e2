"""NVIDIA's cuDNN 9, with cuBLAS for matrix products."""

from dataclasses import replace

from layermark.backends._shared.nvidia import CUDNN_RELEASES, check_card, check_case
from layermark.backends.base import Backend
from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.cudnn._libraries import CudnnLibraries
from layermark.backends.kernel import Candidate, Request
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import CUDA


class CuDnn(Backend):
    device_type = Gpu
    variable_prefixes = ("CUDNN_", "CUBLAS_", "NVIDIA_TF32_OVERRIDE")
    environment = "cuda13"
    library_names = ("cudnn", "cublas")
    releases = CUDNN_RELEASES
    device: Gpu

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Gpu(ordinal, CUDA)
        self._native = CudnnLibraries(self.device)
        check_card(self.device, self._native.cudnn("cudnnGetVersion"))
        self.libraries = self._native.versions | self.device.libraries

    def candidates(self, request: Request) -> list[Candidate]:
        case = request.case
        check_case(self.device, case)
        if any(spec.size >= 2**31 for spec in (case.inputs | case.outputs).values()):
            raise Unsupported("cuDNN's descriptors stop short of 2^31 elements")
        module = self.layer_module(case)
        if case.layout is Layout.ANY and hasattr(module, "ONLY_LAYOUT"):
            request = replace(request, case=replace(case, layout=module.ONLY_LAYOUT))
        return CudnnBench(self._native, request).candidates(module.prepare)


BACKEND = CuDnn
