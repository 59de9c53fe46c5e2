"""What every backend has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import ClassVar, Self

from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.backends.releases import Releases
from layermark.backends.search import choose
from layermark.core.case import Case
from layermark.core.contender import Contender
from layermark.core.errors import Unsupported
from layermark.devices.base import Device, Library


class Backend(ABC):
    """Building one loads its libraries, or raises `Unavailable`, but does no work on the device.

    The class attributes are all that the rest of Layermark knows about a backend.
    """

    device_type: ClassVar[type[Device]]  # where it runs unless another device is asked for
    is_tuned: ClassVar[bool] = True  # False for a baseline, which says little of the hardware
    is_guarded: ClassVar[bool] = False  # its kernels are users', and may cut corners
    has_halos: ClassVar[bool] = False
    weight_formats: ClassVar[Sequence[str]] = ()  # the weight-only formats that it has kernels for
    variables: ClassVar[Mapping[str, str]] = {}  # of its workers' environment
    variable_prefixes: ClassVar[tuple[str, ...]] = ()  # of the user's variables that tune it
    environment: ClassVar[str] = "cpu"  # the file in envs/ that its jobs use under --sdm conda
    library_names: ClassVar[tuple[str, ...]] = ()  # keys of `libraries`; `library=` is the first
    releases: ClassVar[Releases | None] = None  # what `version=` fetches
    device: Device
    libraries: dict[str, Library]

    @abstractmethod
    def __init__(self, ordinal: int = 0) -> None: ...

    @classmethod
    def device_types(cls) -> dict[str, type[Device]]:
        """All that it runs on, by kind. A backend with several overrides this and `on`."""
        return {cls.device_type.kind: cls.device_type}

    @classmethod
    def devices_of(cls, contender: Contender) -> dict[str, type[Device]]:
        """Those that one of its contenders runs on. The first is the default."""
        return {cls.device_type.kind: cls.device_type} | cls.device_types()

    @classmethod
    def variables_of(cls, contender: Contender) -> Mapping[str, str]:
        """Of the environment of that contender's workers."""
        return cls.variables

    @classmethod
    def on(cls, kind: str, ordinal: int) -> Self:
        return cls(ordinal)

    def describe(self) -> dict[str, object]:
        """What its stack records beside the device and the libraries."""
        return {}

    @abstractmethod
    def candidates(self, request: Request) -> Sequence[Candidate]:
        """The library's favourite first. Raises `Unsupported` if it does not have this case."""

    def prepare(self, request: Request) -> Kernel:
        if request.case.layer.has_halo and not self.has_halos:
            raise Unsupported("this backend does not store images with a halo; libxsmm does")
        if lacking := request.case.weight_formats.difference(self.weight_formats):
            raise Unsupported(f"this backend has no kernel for {min(lacking)} weights")
        return choose(self.candidates(request), request, self.device)

    def layer_module(self, case: Case) -> ModuleType:
        """The file in this backend's folder that is named after the case's layer."""
        name = f"{type(self).__module__}.{case.layer.kind}"
        if find_spec(name) is None:
            raise Unsupported(f"this backend has no {case.layer.kind}")
        return import_module(name)
