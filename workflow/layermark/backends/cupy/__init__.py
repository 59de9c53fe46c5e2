"""The references on CuPy: what plain array code gets from the GPU."""

from layermark.backends._shared.arrays import reference_kernel
from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request, only
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.devices.gpu import Gpu


class CuPy(Backend):
    device_type = Gpu
    environment = "cuda13"
    is_tuned = False
    weight_formats = ("int8", "int4")  # CuPy has no fp8
    device: Gpu

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Gpu(ordinal)
        self.libraries = self.device.libraries

    def candidates(self, request: Request) -> list[Candidate]:
        case = request.case
        types = {spec.dtype(case.precision).name for spec in (case.inputs | case.outputs).values()}
        if case.precision is Precision.BF16 or "bfloat16" in types:
            raise Unsupported("CuPy's support for bf16 is too partial to run the references")
        cupy = self.device.cupy
        self.device.stream.use()
        return only(reference_kernel(cupy, cupy.asnumpy, request))


BACKEND = CuPy
