"""PyTorch's side: its calls, on our values, in our layout and on our stream."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import Unavailable
from layermark.core.tensors import Array, Arrays, Shape
from layermark.devices.base import Device
from layermark.devices.gpu import Gpu
from layermark.devices.host import usable_cores
from layermark.layers.convolution import Convolution

Call = Callable[[], Any]  # returns the tensor that it wrote


class PyTorch:
    def __init__(self, kind: str, ordinal: int) -> None:
        try:
            self.torch = import_module("torch")
        except ImportError as error:
            raise Unavailable(f"PyTorch cannot be loaded: {error}") from None
        self._ordinal, self._device = ordinal, f"cuda:{ordinal}" if kind == "gpu" else "cpu"
        if kind == "gpu" and not self.torch.cuda.is_available():
            raise Unavailable("PyTorch finds no GPU; --device cpu compares on the CPU")
        self.torch.set_num_threads(usable_cores())
        self.torch.backends.cudnn.benchmark = True

    def describe(self) -> dict[str, Any]:
        cudnn = self.torch.backends.cudnn
        return {
            "version": str(self.torch.__version__),
            "cudnn": cudnn.version(),
            "benchmark_limit": cudnn.benchmark_limit,
            "threads": self.torch.get_num_threads(),
        }

    def follow(self, device: Device) -> None:
        """All later work goes to this device's stream, and so between its events."""
        if isinstance(device, Gpu):
            cuda = self.torch.cuda
            cuda.set_device(self._ordinal)
            cuda.set_stream(cuda.ExternalStream(device.stream.ptr))

    def convolution(self, case: Case, inputs: Arrays) -> Call:
        layer = case.layer
        assert isinstance(layer, Convolution)
        self.torch.backends.cudnn.allow_tf32 = case.precision is not Precision.F32
        stride, pad, dilation = (
            [getattr(axis, key) for axis in layer.axes] for key in ("stride", "pad", "dilation")
        )
        # Of an operand that a gradient does not read, PyTorch takes the shape and the layout.
        x = self._tensor(case, layer.input_shape, inputs.get("x"))
        w = self._tensor(case, layer.weights_shape, inputs.get("w"))
        if case.mode is Mode.FORWARD:
            return partial(self.torch.conv2d, x, w, None, stride, pad, dilation, layer.groups)
        dy = self._tensor(case, layer.output_shape, inputs["dy"])
        wanted = [case.mode is Mode.BACKWARD_DATA, case.mode is Mode.BACKWARD_WEIGHTS, False]
        backward = partial(
            self.torch.ops.aten.convolution_backward.default,
            *(dy, x, w, None, stride, pad, dilation, False, [0, 0], layer.groups, wanted),
        )
        place = wanted.index(True)
        return lambda: backward()[place]

    def copies(self, case: Case, values: Array) -> dict[str, Call]:
        """On a GPU `copy_` is the same cudaMemcpyAsync as our bypass, so a kernel copies too."""
        source, target = (self._tensor(case, values.shape, each) for each in (values, None))
        return {
            "copy_": partial(target.copy_, source),
            "mul": partial(self.torch.mul, source, 1, out=target),
        }

    def _tensor(self, case: Case, shape: Shape, values: Array | None) -> Any:
        torch = self.torch
        order = torch.channels_last if case.layout is Layout.NHWC else torch.contiguous_format
        dtype = getattr(torch, case.precision.dtype.name)
        # Not `contiguous`, which leaves the strides of one channel as those of NCHW.
        tensor = torch.empty(shape, dtype=dtype, device=self._device, memory_format=order)
        return tensor if values is None else tensor.copy_(torch.from_numpy(values))
