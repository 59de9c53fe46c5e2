"""One case laid out on the GPU: its tensors, their descriptors, and calls bound to them."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import mul

from layermark.backends._shared.gpu_bench import GpuBench, Operand
from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends.cudnn._libraries import CudnnLibraries
from layermark.backends.kernel import Kernel, Request
from layermark.core.tensors import Shape, Spec
from layermark.devices.base import Launch
from layermark.devices.native import OUT

# alpha and beta are host floats for every type that we store.
ONE = ctypes.pointer(ctypes.c_float(1))
ZERO = ctypes.pointer(ctypes.c_float(0))

_DATA_TYPES = {
    "float32": "CUDNN_DATA_FLOAT",
    "float16": "CUDNN_DATA_HALF",
    "bfloat16": "CUDNN_DATA_BFLOAT16",
    "int8": "CUDNN_DATA_INT8",
}


def _format(tensor: GpuTensor) -> str:
    return f"CUDNN_TENSOR_{tensor.layout.upper()}"


def _data_type(tensor: GpuTensor) -> str:
    return _DATA_TYPES[tensor.dtype.name]


def in_2d(tensor: GpuTensor) -> GpuTensor:
    """With any depth folded into the height."""
    n, c, *rows, w = tensor.shape
    return replace(tensor, shape=(n, c, math.prod(rows), w))


def as_stored(tensor: GpuTensor) -> GpuTensor:
    """In NCHW, with its axes in the order that they have in memory."""
    return tensor.reshaped(*tensor.stored_shape)


def as_it_is(tensor: GpuTensor) -> GpuTensor:
    return tensor


class CudnnBench(GpuBench):
    def __init__(self, libraries: CudnnLibraries, request: Request) -> None:
        super().__init__(libraries.gpu, libraries.cudnn, libraries.cudnn_handle, request)
        self.libraries, self.cudnn = libraries, libraries.cudnn

    def descriptor(self, kind: str) -> int:
        descriptor: int = self.cudnn(f"cudnnCreate{kind}Descriptor", OUT)
        self.request.cleanup.callback(self.cudnn, f"cudnnDestroy{kind}Descriptor", descriptor)
        return descriptor

    def operand(self, tensor: GpuTensor) -> Operand:
        descriptor, shape = self.descriptor("Tensor"), tensor.shape
        settings = (_format(tensor), _data_type(tensor), len(shape), shape)
        self.cudnn("cudnnSetTensorNdDescriptorEx", descriptor, *settings)
        return descriptor, tensor.address

    def data(self, name: str) -> Operand:
        tensor = self.tensors[name]
        if len(tensor.shape) == 1:  # a bias
            tensor = replace(tensor, shape=(1, *tensor.shape, *self.request.case.layer.unit_image))
        return self.operand(tensor)

    def filter(self, tensor: GpuTensor) -> Operand:
        descriptor, shape = self.descriptor("Filter"), tensor.shape
        settings = (_data_type(tensor), _format(tensor), len(shape), shape)
        self.cudnn("cudnnSetFilterNdDescriptor", descriptor, *settings)
        return descriptor, tensor.address

    def region(self, whole: GpuTensor, corner: Sequence[int], shape: Shape) -> Operand:
        """The box of this shape that begins at `corner`."""
        order = whole.layout.order(len(shape))
        strides = [math.prod(whole.stored_shape[order.index(a) + 1 :]) for a in range(len(shape))]
        return self.strided(whole, shape, strides, sum(map(mul, corner, strides)))

    def strided(
        self, whole: GpuTensor, shape: Shape, strides: Sequence[int], offset: int
    ) -> Operand:
        descriptor = self.descriptor("Tensor")
        settings = (_data_type(whole), len(shape), shape, strides)
        self.cudnn("cudnnSetTensorNdDescriptor", descriptor, *settings)
        return descriptor, whole.address + offset * whole.dtype.itemsize

    def move(self, source: Operand, target: Operand) -> Launch:
        return self.bind("cudnnTransformTensor", ONE, *source, ZERO, *target)

    def transform(self, source: GpuTensor, target: GpuTensor) -> Launch:
        return self.move(self.operand(source), self.operand(target))

    def copy(self) -> Kernel:
        return self.kernel("cudaMemcpyAsync", self.tensors.copier())

    def activation(self, function: str, coefficient: float = 0) -> int:
        descriptor = self.descriptor("Activation")
        settings = (function, "CUDNN_PROPAGATE_NAN", coefficient)
        self.cudnn("cudnnSetActivationDescriptor", descriptor, *settings)
        return descriptor

    def tensor_operation(self, operation: str) -> int:
        """The descriptor that cudnnOpTensor takes."""
        descriptor = self.descriptor("OpTensor")
        settings = (operation, "CUDNN_DATA_FLOAT", "CUDNN_PROPAGATE_NAN")
        self.cudnn("cudnnSetOpTensorDescriptor", descriptor, *settings)
        return descriptor

    def unweighted(
        self,
        family: str,
        *settings: object,
        backward_reads_x: bool = True,
        view: Callable[[GpuTensor], GpuTensor] = as_it_is,
    ) -> Kernel:
        """A layer of the pattern `{family}Forward`, `{family}Backward`, where backward needs y."""

        def data(name: str) -> Operand:
            return self.operand(view(self.tensors[name]))

        self.tensors.add("y", Spec(self.request.case.layer.output_shape))
        x, y = data("x"), data("y")
        forward = self.bind(f"{family}Forward", *settings, ONE, *x, ZERO, *y)
        if not self.mode.is_backward:
            return self.kernel(f"{family}Forward", forward)
        forward()
        read = (*y, *data("dy"), *(x if backward_reads_x else ()))
        backward = self.bind(f"{family}Backward", *settings, ONE, *read, ZERO, *data("dx"))
        return self.kernel(f"{family}Backward", backward)

    def bias_steps(self) -> list[Launch]:
        """The call that adds the bias, or sums its gradient, if this pass has one."""
        if "b" in self.tensors:
            return [self.bind("cudnnAddTensor", ONE, *self.data("b"), ONE, *self.data("y"))]
        if "db" in self.tensors:
            dy, db = self.data("dy"), self.data("db")
            return [self.bind("cudnnConvolutionBackwardBias", ONE, *dy, ZERO, *db)]
        return []
