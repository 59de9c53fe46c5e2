"""ONNX Runtime. It runs only whole models, for `advise` and `bench --whole`, and no lone layer."""

from importlib import import_module
from typing import Self

from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.base import Device, Library
from layermark.devices.gpu import Gpu
from layermark.devices.host import Host

PROVIDERS = {"cpu": "CPUExecutionProvider", "gpu": "CUDAExecutionProvider"}


class OnnxRuntime(Backend):
    device_type = Host

    def __init__(self, ordinal: int = 0, kind: str = "cpu") -> None:
        try:
            runtime = import_module("onnxruntime")
        except (ImportError, OSError) as error:
            remedy = "Install the extra layermark[onnxruntime]"
            raise Unavailable(f"ONNX Runtime cannot be loaded: {error}. {remedy}") from None
        if PROVIDERS.get(kind) not in runtime.get_available_providers():
            remedy = "For an NVIDIA GPU, install onnxruntime-gpu in its place"
            raise Unavailable(f"this ONNX Runtime has no provider for the {kind}. {remedy}")
        self.device = Host() if kind == "cpu" else Gpu(ordinal)
        self.libraries = {"onnxruntime": Library(runtime.__version__, str(runtime.__file__))}

    @classmethod
    def device_types(cls) -> dict[str, type[Device]]:
        return {"cpu": Host, "gpu": Gpu}

    @classmethod
    def on(cls, kind: str, ordinal: int) -> Self:
        return cls(ordinal, kind)

    def candidates(self, request: Request) -> list[Candidate]:
        raise Unsupported("ONNX Runtime is timed on whole models only")


BACKEND = OnnxRuntime
