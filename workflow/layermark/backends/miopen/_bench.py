"""One case laid out on the GPU: its tensors, their descriptors, and calls bound to them.

Outside convolution, batchnorm and the reorder, MIOpen's kernels take a packed tensor for NCHW
whatever its strides say. So a tensor is described by the shape that makes that reading true.
"""

import ctypes
import math
from collections.abc import Callable

from layermark.backends._shared.gpu_bench import GpuBench, Operand
from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends.kernel import Kernel, Request
from layermark.backends.miopen._libraries import MiopenLibraries
from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported
from layermark.core.tensors import Shape, Spec
from layermark.devices.base import Launch
from layermark.devices.native import OUT

# alpha and beta are host floats. Most calls take no other values than these.
ONE = ctypes.pointer(ctypes.c_float(1))
ZERO = ctypes.pointer(ctypes.c_float(0))

View = Callable[[str], Operand]

_DATA_TYPES = {Precision.F16: "miopenHalf", Precision.BF16: "miopenBFloat16"}


def _folded(shape: Shape) -> Shape:
    """With any depth in the height."""
    first, second, *rows, last = shape
    return first, second, math.prod(rows), last


class MiopenBench(GpuBench):
    def __init__(self, libraries: MiopenLibraries, request: Request) -> None:
        super().__init__(libraries.gpu, libraries.miopen, libraries.miopen_handle, request)
        self.libraries, self.miopen = libraries, libraries.miopen
        self._data_type = _DATA_TYPES.get(self.precision, "miopenFloat")

    def descriptor(self, kind: str) -> int:
        descriptor: int = self.miopen(f"miopenCreate{kind}Descriptor", OUT)
        self.request.cleanup.callback(self.miopen, f"miopenDestroy{kind}Descriptor", descriptor)
        return descriptor

    def _tensor(self, layout: Layout, shape: Shape, data_type: str) -> int:
        descriptor, axes = self.descriptor("Tensor"), "NCHW" if len(shape) == 4 else "NCDHW"
        order = "".join(axes[axis] for axis in layout.order(len(shape)))
        settings = (data_type, f"miopenTensor{order}", shape, len(shape))
        self.miopen("miopenSetNdTensorDescriptorWithLayout", descriptor, *settings)
        return descriptor

    def data(self, name: str) -> Operand:
        shape = self.tensors[name].shape
        return self._tensor(self.layout, shape, self._data_type), self.address(name)

    def data_in_2d(self, name: str) -> Operand:
        shape = _folded(self.tensors[name].shape)
        return self._tensor(self.layout, shape, self._data_type), self.address(name)

    def shaped(self, name: str, shape: Shape) -> Operand:
        """Its memory as a row-major array."""
        descriptor = self.descriptor("Tensor")
        settings = (self._data_type, len(shape), shape, None)
        self.miopen("miopenSetTensorDescriptor", descriptor, *settings)
        return descriptor, self.address(name)

    def as_stored(self, name: str) -> Operand:
        """For a call to which the order of an image's axes is nothing."""
        return self.shaped(name, _folded(self.tensors[name].stored_shape))

    def by_channel(self, name: str, axis: int = 1) -> Operand:
        """For a call that tells only the channels apart. Any `axis` can stand for them."""
        tensor = self.tensors[name]
        is_plain = axis == 1 and self.layout is Layout.NCHW
        return self.shaped(name, _folded(tensor.shape) if is_plain else tensor.around(axis).shape)

    def in_nchw(self, name: str, *, in_2d: bool = False) -> Operand:
        tensor = self.tensors[name]
        if not tensor.is_in(Layout.NCHW):
            raise Unsupported(f"MIOpen has {self.request.case.layer.kind} kernels for nchw only")
        return self.shaped(name, _folded(tensor.shape) if in_2d else tensor.shape)

    def transform(self, source: GpuTensor, target: GpuTensor) -> Launch:
        data_type = self._copied_type
        x, y = ((self._tensor(t.layout, t.shape, data_type), t.address) for t in (source, target))
        return self.bind("miopenTransformTensor", ONE, *x, ZERO, *y)

    def strided_copy(self, shape: Shape, *strides: Shape) -> Launch:
        """From the tensor that the pass reads to the one that it writes, each with its strides."""
        ends = []
        for tensor, own in zip(self.tensors.ends, strides, strict=True):
            descriptor, settings = self.descriptor("Tensor"), (len(shape), shape, own)
            self.miopen("miopenSetTensorDescriptor", descriptor, self._copied_type, *settings)
            ends.append((descriptor, tensor.address))
        return self.bind("miopenTransformTensor", ONE, *ends[0], ZERO, *ends[1])

    @property
    def _copied_type(self) -> str:
        """miopenTransformTensor has no bf16, but only moves the bits."""
        return "miopenHalf" if self.precision is Precision.BF16 else self._data_type

    def copy(self) -> Kernel:
        return self.kernel("hipMemcpyAsync", self.tensors.copier())

    def output(self, view: View) -> Operand:
        """y, which a backward pass needs too."""
        self.tensors.add("y", Spec(self.request.case.layer.output_shape))
        return view("y")

    def unweighted(
        self,
        family: str,
        descriptor: int,
        view: View,
        forward_extras: tuple[object, ...] = (),
        backward_extras: tuple[object, ...] = (),
    ) -> Kernel:
        """`{family}Forward`, or `{family}Backward` on what a forward pass has left."""
        x, y = view("x"), self.output(view)
        forward = self.bind(f"{family}Forward", descriptor, ONE, *x, ZERO, *y, *forward_extras)
        if not self.mode.is_backward:
            return self.kernel(f"{family}Forward", forward)
        forward()
        operands = (ONE, *y, *view("dy"), *x, ZERO, *view("dx"), *backward_extras)
        return self.kernel(
            f"{family}Backward", self.bind(f"{family}Backward", descriptor, *operands)
        )

    def bias_steps(self) -> list[Launch]:
        """The call that adds the bias, or sums its gradient, if this pass has one."""
        n, c, *image = self.request.case.layer.output_shape
        if "db" in self.tensors:
            dy, db = self.by_channel("dy"), self.shaped("db", (1, c, 1, 1))
            return [self.bind("miopenConvolutionBackwardBias", ONE, *dy, ZERO, *db)]
        if "b" not in self.tensors:
            return []
        if self.tensors["y"].is_in(Layout.NHWC):  # this shape reaches the kernel that adds to rows
            b, y = self.shaped("b", (1, 1, c)), self.shaped("y", (1, n * math.prod(image), c))
        else:
            b, y = self.shaped("b", (1, c, 1, 1)), self.by_channel("y")
        # It computes alpha * (y + b) + beta * y.
        return [self.bind("miopenConvolutionForwardBias", ONE, *b, ZERO, *y)]
