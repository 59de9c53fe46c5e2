"""oneDNN 3.x on the CPU."""

from layermark.backends.base import Backend, Kernel, Library, Request
from layermark.backends.host import Host
from layermark.backends.onednn._engine import Engine
from layermark.backends.onednn._search import fastest_kernel
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported


class OneDnn(Backend):
    device_type = Host

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Host()
        self._engine = Engine()
        self.libraries = {"onednn": Library(self._engine.version, self._engine.dnnl.path)}

    def prepare(self, request: Request) -> Kernel:
        if request.case.precision is Precision.TF32:
            raise Unsupported("oneDNN may ignore a request for tf32 on a CPU, and does not say")
        self._engine.check_threads(request.options.threads)
        return fastest_kernel(self._engine, self.device, self.layer_module(request.case), request)


BACKEND = OneDnn
