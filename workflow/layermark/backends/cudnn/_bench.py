"""One case laid out on the GPU: its tensors, their descriptors, and calls bound to them."""

import ctypes
import math

from layermark.backends.cudnn._libraries import Libraries
from layermark.backends.device import Launch
from layermark.backends.gpu_bench import GpuBench, Operand
from layermark.backends.kernel import Kernel, Request
from layermark.backends.native import OUT
from layermark.core.axes import Layout, Precision
from layermark.core.tensors import Shape, Spec

# alpha and beta are host floats for every type that we store.
ONE = ctypes.pointer(ctypes.c_float(1))
ZERO = ctypes.pointer(ctypes.c_float(0))

_DATA_TYPES = {Precision.F16: "CUDNN_DATA_HALF", Precision.BF16: "CUDNN_DATA_BFLOAT16"}


def _format(layout: Layout) -> str:
    return f"CUDNN_TENSOR_{layout.upper()}"


class Bench(GpuBench):
    def __init__(self, libraries: Libraries, request: Request) -> None:
        super().__init__(libraries.gpu, libraries.cudnn, libraries.cudnn_handle, request)
        self.libraries, self.cudnn = libraries, libraries.cudnn
        self._data_type = _DATA_TYPES.get(self.precision, "CUDNN_DATA_FLOAT")

    def descriptor(self, kind: str) -> int:
        descriptor: int = self.cudnn(f"cudnnCreate{kind}Descriptor", OUT)
        self.request.cleanup.callback(self.cudnn, f"cudnnDestroy{kind}Descriptor", descriptor)
        return descriptor

    def data(self, name: str) -> Operand:
        shape = self.tensors[name].shape
        if len(shape) == 1:  # a bias
            shape = (1, *shape, *self.request.case.layer.unit_image)
        return self._tensor(self.layout, shape), self.address(name)

    def data_in_2d(self, name: str) -> Operand:
        """With any depth folded into the height."""
        n, c, *rows, w = self.tensors[name].shape
        return self._tensor(self.layout, (n, c, math.prod(rows), w)), self.address(name)

    def data_as_stored(self, name: str) -> Operand:
        """Described as NCHW, with its axes in the order that they have in memory."""
        shape = self.tensors[name].shape
        dimensions = tuple(shape[axis] for axis in self.layout.order(len(shape)))
        return self._tensor(Layout.NCHW, dimensions), self.address(name)

    def _tensor(self, layout: Layout, shape: Shape) -> int:
        descriptor = self.descriptor("Tensor")
        settings = (_format(layout), self._data_type, len(shape), shape)
        self.cudnn("cudnnSetTensorNdDescriptorEx", descriptor, *settings)
        return descriptor

    def filter(self, name: str) -> Operand:
        descriptor, shape = self.descriptor("Filter"), self.tensors[name].shape
        settings = (self._data_type, _format(self.layout), len(shape), shape)
        self.cudnn("cudnnSetFilterNdDescriptor", descriptor, *settings)
        return descriptor, self.address(name)

    def reorder(self, name: str) -> Launch:
        given = self.tensors.in_other_layout[name]
        source = (self._tensor(given.layout, given.shape), given.address)
        return self.bind("cudnnTransformTensor", ONE, *source, ZERO, *self.data(name))

    def copy(self) -> Kernel:
        return self.kernel("cudaMemcpyAsync", self.tensors.copier())

    def activation(self, function: str, coefficient: float = 0) -> int:
        descriptor = self.descriptor("Activation")
        settings = (function, "CUDNN_PROPAGATE_NAN", coefficient)
        self.cudnn("cudnnSetActivationDescriptor", descriptor, *settings)
        return descriptor

    def unweighted(
        self, family: str, *settings: object, backward_reads_x: bool = True, in_2d: bool = False
    ) -> Kernel:
        """A layer of the pattern `{family}Forward`, `{family}Backward`, where backward needs y."""
        self.tensors.add("y", Spec(self.request.case.layer.output_shape))
        data = self.data_in_2d if in_2d else self.data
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
