"""oneDNN 3.x on the CPU."""

from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request
from layermark.backends.onednn._candidates import candidates_of
from layermark.backends.onednn._engine import Engine
from layermark.backends.releases import Releases
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.devices.base import Library
from layermark.devices.host import KEPT_HEAP, Host
from layermark.layers._stored_weights import WEIGHT_FORMATS


class OneDnn(Backend):
    device_type = Host
    variable_prefixes = ("ONEDNN_", "DNNL_")
    library_names = ("onednn",)
    releases = Releases(
        "onednn",
        "lib/libdnnl.so.3",
        "omp*",
        current="3.13",
        wheels=dict.fromkeys(("3.2", "3.2.0"), "onednn-cpu-gomp==2023.2.0"),
    )
    weight_formats = WEIGHT_FORMATS
    variables = KEPT_HEAP

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Host()
        self._engine = Engine()
        self.libraries = {"onednn": Library(self._engine.version, self._engine.dnnl.path)}

    def candidates(self, request: Request) -> list[Candidate]:
        if request.case.precision is Precision.TF32:
            raise Unsupported("oneDNN may ignore a request for tf32 on a CPU, and does not say")
        self._engine.check_threads(request.options.threads)
        return candidates_of(self._engine, self.layer_module(request.case), request)


BACKEND = OneDnn
