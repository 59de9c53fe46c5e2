"""NVIDIA's cuDNN 9 by its graph API, through nvidia-cudnn-frontend."""

from collections.abc import Sequence

from layermark.backends._shared.nvidia import CUDNN_RELEASES, check_case
from layermark.backends.base import Backend
from layermark.backends.cudnn_graph._bench import GraphBench, ListedPlans
from layermark.backends.cudnn_graph._frontend import Frontend
from layermark.backends.kernel import Candidate, Request
from layermark.core.case import Case
from layermark.devices.gpu import Gpu
from layermark.devices.gpu_platforms import CUDA


class CuDnnGraph(Backend):
    device_type = Gpu
    environment = "cuda13"
    library_names = ("cudnn",)
    releases = CUDNN_RELEASES
    weight_formats = ("int8", "fp8_e4m3", "fp8_e5m2")
    device: Gpu

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Gpu(ordinal, CUDA)
        self.frontend = Frontend(self.device)
        self.libraries = self.frontend.versions | self.device.libraries
        self._plans: dict[Case, ListedPlans] = {}  # of the latest case only

    def candidates(self, request: Request) -> Sequence[Candidate]:
        case = request.case
        check_case(self.device, case)
        module = self.layer_module(case)
        # The copies in a rotation share their plans, each of which can take seconds to compile.
        if not (request.prepare_copy and case in self._plans):
            self._plans = {case: {}}
        bench = GraphBench(self.frontend, request, self._plans[case])
        offered: Sequence[Candidate] = module.candidates(case.layer, bench)
        return offered


BACKEND = CuDnnGraph
