"""NVIDIA's cuDNN 9, with cuBLAS for the fully connected layer."""

import os

from layermark.backends.base import Backend, Kernel, Request
from layermark.backends.cudnn._bench import Bench
from layermark.backends.cudnn._libraries import Libraries
from layermark.backends.gpu import Gpu
from layermark.core.axes import Precision
from layermark.core.errors import Unavailable, Unsupported


class CuDnn(Backend):
    device_type = Gpu
    device: Gpu

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Gpu(ordinal)
        self._native = Libraries(self.device)
        if self.device.capability < (7, 5) and self._native.cudnn("cudnnGetVersion") >= 91100:
            raise Unavailable(
                "cuDNN 9.11 and later have no kernels for a card older than Turing. "
                "Use CUDA 12, and `pip install 'nvidia-cudnn-cu12<9.11'`"
            )
        self.libraries = self._native.versions | self.device.libraries

    def prepare(self, request: Request) -> Kernel:
        case = request.case
        if case.precision is Precision.TF32 and os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
            raise Unsupported("NVIDIA_TF32_OVERRIDE=0 switches tf32 off")
        if case.precision is Precision.TF32 and self.device.capability < (8, 0):
            raise Unsupported("this card has no tf32, and would run the case in f32")
        if any(spec.size >= 2**31 for spec in (case.inputs | case.outputs).values()):
            raise Unsupported("cuDNN's descriptors stop short of 2^31 elements")
        kernel: Kernel = self.layer_module(case).prepare(case.layer, Bench(self._native, request))
        return kernel


BACKEND = CuDnn
