"""The layers of LIBXSMM 1.17, the last release that has them."""

from contextlib import ExitStack
from functools import partial

from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.backends.libxsmm._handle import Handle
from layermark.backends.libxsmm._library import Xsmm
from layermark.backends.libxsmm._plan import HandlePlan
from layermark.backends.releases import Releases
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.devices.base import Library
from layermark.devices.host import KEPT_HEAP, Host


class Libxsmm(Backend):
    device_type = Host
    variable_prefixes = ("LIBXSMM_",)
    library_names = ("libxsmm",)
    releases = Releases("libxsmm", "lib/libxsmm.so.1")
    variables = KEPT_HEAP
    has_halos = True

    def __init__(self, ordinal: int = 0) -> None:
        self.device = Host()
        self.xsmm = Xsmm()
        self.libraries = {"libxsmm": Library(self.xsmm.version, self.xsmm.call.path)}

    def candidates(self, request: Request) -> list[Candidate]:
        case, module = request.case, self.layer_module(request.case)
        if case.precision not in (Precision.F32, Precision.BF16):
            raise Unsupported("this backend has f32 and bf16 only")
        if any(spec.size >= 2**31 for spec in (case.inputs | case.outputs).values()):
            raise Unsupported("LIBXSMM counts a tensor's elements in 32 bits")
        self.xsmm.team.check_size(request.options.threads or 1)
        found: dict[bool, list[Candidate]] = {False: [], True: []}
        for plan in module.plans(self.xsmm, case.layer, request):
            handle = Handle(self.xsmm, plan, request, request.cleanup)
            traits = (plan.algorithm, handle.workspace_bytes, plan.is_reference)
            build = partial(self._build, plan, request)
            found[handle.reorders].append(Candidate(handle.implementation, build, *traits))
        return found[False] or found[True]  # a layout that the library has is run as it is

    def _build(self, plan: HandlePlan, request: Request, cleanup: ExitStack) -> Kernel:
        return Handle(self.xsmm, plan, request, cleanup).kernel()


BACKEND = Libxsmm
