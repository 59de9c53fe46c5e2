"""The array libraries that a kernel can be written for, behind one interface."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from layermark.backends._shared.torch_devices import DEVICES, load_torch
from layermark.core.axes import Precision
from layermark.core.case import Case, Options
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, Shape
from layermark.devices.base import Device, Library
from layermark.devices.gpu import Gpu
from layermark.devices.host import Host

_ALIGNMENT = 4096  # bytes, as oneDNN's tensors get: `host.page_aligned` has the reason


class ArrayLibrary(ABC):
    name: ClassVar[str]
    device: Device
    libraries: dict[str, Library]
    array_type: type
    clocks: tuple[Any, ...] = ()  # the classes and modules by which its device is timed

    @abstractmethod
    def __init__(self, kind: str, ordinal: int) -> None: ...

    @abstractmethod
    def set_up(self, case: Case, options: Options) -> None:
        """Raises `Unsupported` if its arrays cannot hold the case."""

    @abstractmethod
    def upload(self, values: Array) -> Array:
        """A copy of a contiguous NumPy array."""

    @abstractmethod
    def download(self, array: Array) -> Array:
        """A NumPy copy."""

    @abstractmethod
    def address(self, array: Array) -> int: ...

    def assign(self, target: Array, values: Array) -> None:
        """From a contiguous NumPy array."""
        self.copy(target, self.upload(values))

    def copy(self, target: Array, source: Array) -> None:
        target[...] = source

    def clone(self, array: Array) -> Array:
        """A copy on the device, which is queued behind the kernel and waits for nothing else."""
        return array.copy()

    def strides(self, array: Array) -> Shape:
        """In elements."""
        return tuple(stride // array.dtype.itemsize for stride in array.strides)

    def shaped(self, flat: Array, shape: Shape, order: Shape) -> Array:
        """A view with this shape, whose axes lie in memory in this order."""
        stored = flat.reshape([shape[axis] for axis in order])
        return stored.transpose(tuple(map(order.index, range(len(order)))))

    def sliceable(self, flat: Array) -> Any:
        """The same memory, in the form whose slices are cheapest to copy between timed calls."""
        return flat

    def is_on_device(self, array: Array) -> bool:
        return True

    def wait(self) -> None:  # noqa: B027 - the CPU has no queue
        """Until the work of every stream has ended."""

    def resume_stream(self) -> bool:
        """Makes the timed stream the current one. True if another had been."""
        return False


class _NumPy(ArrayLibrary):
    name, array_type = "numpy", np.ndarray

    def __init__(self, kind: str, ordinal: int) -> None:
        self.device = Host()
        self.libraries = {"numpy": Library(np.__version__, np.__file__)}

    def set_up(self, case: Case, options: Options) -> None:
        if case.precision is Precision.TF32:
            raise Unsupported("a CPU has no tf32")

    def upload(self, values: Array) -> Array:
        raw = np.empty(values.nbytes + _ALIGNMENT, np.uint8)
        start = -self.address(raw) % _ALIGNMENT
        array = raw[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
        array[...] = values
        return array

    def download(self, array: Array) -> Array:
        return array.copy("K")

    def assign(self, target: Array, values: Array) -> None:
        if target.flags.writeable:  # a kernel may return an array that is not
            target[...] = values

    def address(self, array: Array) -> int:
        return int(array.ctypes.data)

    def sliceable(self, flat: Array) -> Any:
        return memoryview(flat.view(f"i{flat.itemsize}"))


class _CuPy(ArrayLibrary):
    name = "cupy"
    device: Gpu

    def __init__(self, kind: str, ordinal: int) -> None:
        self.device = Gpu(ordinal)
        self.libraries, self._cupy = self.device.libraries, self.device.cupy
        self.array_type, self.clocks = self._cupy.ndarray, (self._cupy.cuda, self._cupy.cuda.Event)

    def set_up(self, case: Case, options: Options) -> None:
        for spec in (case.inputs | case.outputs).values():
            if (dtype := spec.dtype(case.precision)).name.startswith(("bfloat", "float8")):
                raise Unsupported(f"CuPy hardly supports {dtype.name}; use PyTorch's tensors")
        self.resume_stream()

    def upload(self, values: Array) -> Array:
        return self._cupy.asarray(values)

    def download(self, array: Array) -> Array:
        return self._cupy.asnumpy(array)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def wait(self) -> None:
        self.device.runtime.deviceSynchronize()

    def resume_stream(self) -> bool:
        timed, current = self.device.stream, self._cupy.cuda.get_current_stream()
        timed.use()
        return bool(current.ptr != timed.ptr)


class _Torch(ArrayLibrary):
    name = "torch"

    def __init__(self, kind: str, ordinal: int) -> None:
        self._torch = torch = load_torch()
        self.device = self._target = DEVICES[kind](torch, ordinal)
        own = Library(str(torch.__version__), str(torch.__file__))
        self.libraries, self.array_type = {"torch": own} | self._target.libraries, torch.Tensor
        self._module = getattr(self._target, "module", None)
        self.clocks = (self._module.Event,) if self._module else ()

    def set_up(self, case: Case, options: Options) -> None:
        self._target.set_up(case.precision, options)
        self.resume_stream()

    def upload(self, values: Array) -> Array:
        return self._wrapped(values).to(self._target.address, copy=True)

    def _wrapped(self, values: Array) -> Array:
        """As bytes on the way, since NumPy and PyTorch have no bf16 or fp8 in common."""
        raw = self._torch.from_numpy(values.reshape(-1).view(np.uint8))
        return raw.view(getattr(self._torch, values.dtype.name)).reshape(values.shape)

    def download(self, array: Array) -> Array:
        dtype = np.dtype(str(array.dtype).removeprefix("torch."))
        integers = getattr(self._torch, f"int{8 * dtype.itemsize}")
        return array.detach().to("cpu", copy=True).view(integers).numpy().view(dtype)

    def assign(self, target: Array, values: Array) -> None:
        self.copy(target, self._wrapped(values))

    def copy(self, target: Array, source: Array) -> None:
        with self._torch.inference_mode():  # which may write to any tensor, and records nothing
            target.copy_(source)

    def clone(self, array: Array) -> Array:
        return array.detach().clone()

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def strides(self, array: Array) -> Shape:
        return tuple(array.stride())

    def shaped(self, flat: Array, shape: Shape, order: Shape) -> Array:
        inner = (order[order.index(axis) + 1 :] for axis in range(len(shape)))
        strides = [math.prod(shape[axis] for axis in axes) for axes in inner]
        # `data` has a version counter of its own, so autograd does not object to new inputs.
        return flat.as_strided(shape, strides).data

    def sliceable(self, flat: Array) -> Any:
        """PyTorch's own indexing runs so much code that the next call is 3% slower at 200 µs."""
        if self._module:
            return flat
        return memoryview(flat.view(getattr(self._torch, f"int{8 * flat.itemsize}")).numpy())

    def is_on_device(self, array: Array) -> bool:
        is_dense = array.layout is self._torch.strided
        return bool(is_dense and array.device == self._torch.device(self._target.address))

    def wait(self) -> None:
        if self._module:
            self._module.synchronize()

    def resume_stream(self) -> bool:
        return self._target.resume_stream()


LIBRARIES: dict[str, type[ArrayLibrary]] = {each.name: each for each in (_NumPy, _Torch, _CuPy)}
