"""One case of a user's function: its buffers, its call, and the rules for what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from layermark.backends.function._arrays import ArrayLibrary
from layermark.backends.function._source import describe_exception
from layermark.backends.function.signature import Signature
from layermark.backends.kernel import Foul, Kernel, KernelError, Request
from layermark.core.axes import Layout
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array, Arrays, Shape, Spec
from layermark.devices.base import Launch

_CORNER = 16  # elements along each axis


def kernel_of(
    function: Callable[..., Any],
    signature: Signature,
    library: ArrayLibrary,
    tampered: Callable[[], str],
    request: Request,
) -> Kernel:
    """Makes the function's first call, and its second if the first was set-up."""
    call = _Call(function, signature, library, tampered, request)
    outputs = {name: _Output(call, name) for name in call.outputs()}
    flags = ("reorders",) * bool(call.copies)
    return Kernel(call.run, outputs, signature.name, flags=flags, capturable=False, exposed=call)


def _poison(spec: Spec, case: Case) -> Array:
    """NaN or, for integers, the least value."""
    dtype = spec.dtype(case.precision)
    return np.full(spec.shape, np.iinfo(dtype).min if dtype.kind in "iu" else np.nan, dtype)


class _Buffer:
    """A tensor that Layermark allocates, in the case's layout."""

    def __init__(self, library: ArrayLibrary, layout: Layout, values: Array) -> None:
        if layout is Layout.NC1HWC0:
            raise Unsupported("a function gets strided arrays, which cannot hold a blocked layout")
        self._library, self._order = library, layout.order(values.ndim)
        self._flat, self._bytes = library.upload(self._stored(values)), values.nbytes
        self.array = library.shaped(self._flat, values.shape, self._order)
        self._view = library.shaped(self._flat, values.shape, self._order)  # not the kernel's

    def _stored(self, values: Array) -> Array:
        return np.ascontiguousarray(values.transpose(self._order)).reshape(-1)

    def read(self) -> Array:
        return self._library.download(self._view)

    def write(self, values: Array) -> None:
        self._library.assign(self._flat, self._stored(values))

    def patcher(self, values: Array) -> Callable[[slice], None]:
        staged = self._library.upload(self._stored(values))
        flat, source = map(self._library.sliceable, (self._flat, staged))

        def patch(part: slice) -> None:
            flat[part] = source[part]

        return patch

    def holds(self, array: Array) -> bool:
        return 0 <= self._library.address(array) - self._library.address(self._flat) < self._bytes


class _Call:
    """The methods without an underscore, `run` and `outputs` aside, are those of `Exposed`."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Signature,
        library: ArrayLibrary,
        tampered: Callable[[], str],
        request: Request,
    ) -> None:
        self.case, self.library, self.upload = request.case, library, library.upload
        self._signature, self._tampered, self._specs = signature, tampered, request.case.outputs
        specs = self.case.inputs
        self.inputs = {name: self._buffer(specs[name], v) for name, v in request.inputs.items()}
        self._filled = {
            name: self._buffer(spec, _poison(spec, self.case))
            for name, spec in self._specs.items()
            if signature.takes(name) and name not in specs
        }
        self.copies: dict[str, _Buffer] = {}  # of what is returned in another layout
        self._returned: Any = None
        self._tensors = {name: each.array for name, each in (self.inputs | self._filled).items()}
        self._call = signature.bound(function, self.case, self._tensors)
        self.run()
        timed: Any = self._returned
        self.has_set_up = callable(timed)
        if self.has_set_up:
            own = Signature.of(timed, signature.contender)
            self._call = own.bound(timed, self.case, self._tensors)
            self.run()
        misplaced = self._misplaced(self._results())
        self.copies = {
            n: self._buffer(s := self._specs[n], _poison(s, self.case)) for n in misplaced
        }
        self._copy()

    def _buffer(self, spec: Spec, values: Array) -> _Buffer:
        return _Buffer(self.library, self.case.layout_of(spec), values)

    def run(self) -> None:
        self._returned = None  # freed first, so that the call can have the same memory again
        try:
            self._returned = self._call()
        except (Exception, SystemExit) as error:
            _translate(error)
        if self.copies:
            self._copy()

    def _copy(self) -> None:
        results = self._results()
        for name, buffer in self.copies.items():
            self.library.copy(buffer.array, results[name])

    def empty_call(self) -> Launch:
        """The same way into a function that has the same arguments, and does nothing."""
        assert isinstance(self._call, partial)
        twin = object.__new__(_Call)
        twin.copies, twin._call = {}, partial(_do_nothing, *self._call.args, **self._call.keywords)
        return twin.run

    def ignored(self) -> list[str]:
        return self._signature.ignored(self.case)

    def outputs(self) -> Arrays:
        """The last call's, on the device. Raises `Foul` if they are not what a kernel must give."""
        results = self._results()
        if late := set(self._misplaced(results)) - set(self.copies):
            raise Foul(f"the layout of {min(late)} is not the same in every call")
        updated = {n: b for n, b in self.inputs.items() if self._signature.takes(n)}
        ours = {name: each.array for name, each in (updated | self._filled).items()}
        every = ours | results | {name: each.array for name, each in self.copies.items()}
        for name, spec in self._specs.items():
            if name not in every and not spec.flag_if_absent:
                raise Foul(f"the function neither returns {name} nor takes it as a buffer to fill")
        return {name: every[name] for name in self._specs if name in every}

    def check_seal(self) -> None:
        if name := self._tampered():
            raise Foul(f"the kernel replaces {name}, which the clock or the comparison relies on")
        if self.library.resume_stream():  # the guards' copies would follow it there, and agree
            raise Foul("the kernel leaves another stream current, whose work the clock cannot see")

    def glimpse(self) -> Callable[[], list[tuple[str, tuple[slice, ...], Array]]]:
        outputs, clone = self.outputs(), self.library.clone
        # The far corner first: a whole copy could trail behind a thread that is still writing.
        parts = [(n, (slice(-_CORNER, None),) * a.ndim) for n, a in outputs.items()]
        parts += [(name, ()) for name in outputs]
        clones = [(name, part, clone(outputs[name][part])) for name, part in parts]
        return lambda: [(name, part, self.library.download(a)) for name, part, a in clones]

    def wait(self) -> None:
        self.library.wait()

    def _results(self) -> Arrays:
        """What the function returned, by name."""
        returned = self._returned
        if returned is None:
            return {}
        if type(returned) is dict:
            return {name: self._checked(name, value) for name, value in returned.items()}
        due = [n for n, s in self._specs.items() if n not in self._tensors and not s.flag_if_absent]
        if not due and not isinstance(returned, self.library.array_type):
            return {}  # it fills its buffers, and this is a C function's status, say
        if isinstance(returned, tuple | list) or len(due) > 1:
            names = ", ".join(self._specs)
            raise Foul(f"the function must return one output, or a dict with {names} by name")
        name = next(iter(due or self._specs))
        return {name: self._checked(name, returned)}

    def _checked(self, name: str, array: Any) -> Array:
        if name not in self._specs:
            raise Foul(f"the function returns {name!r}; this pass has {', '.join(self._specs)}")
        spec, wanted = self._specs[name], self.library.array_type
        if isinstance(array, np.generic) and wanted is np.ndarray:
            array = np.asarray(array)
        is_plain = type(array) is wanted
        if not (is_plain and self.library.is_on_device(array)):
            kind = f"{type(array).__module__}.{type(array).__name__}"
            raise Foul(
                f"{name} is a {kind}, not a plain {self.library.name} array on the case's device; "
                "a lazy object could do its work when it is read, outside the timed call"
            )
        dtype, due = str(array.dtype).removeprefix("torch."), spec.dtype(self.case.precision).name
        if dtype != due:
            raise Foul(f"{name} is {dtype}, and the case's precision makes it {due}")
        if (shape := tuple(array.shape)) != spec.shape:
            if _long_axes(shape) != _long_axes(spec.shape):
                is_transposed = sorted(_long_axes(shape)) == sorted(_long_axes(spec.shape))
                cause = "; it looks transposed" * is_transposed
                raise Foul(f"{name} has the shape {shape}, not {spec.shape}{cause}")
            array = array.reshape(spec.shape)
        for source, buffer in self.inputs.items():
            if source != name and buffer.holds(array):
                raise Foul(f"the kernel returns its input {source}, or a view of it, as {name}")
        return array

    def _misplaced(self, results: Arrays) -> Iterable[str]:
        """Results that are broadcast, share memory or lie in another layout than the case's."""
        addresses = set()
        for name, array in results.items():
            spec, strides = self._specs[name], self.library.strides(array)
            order = (layout := self.case.layout_of(spec)).order(array.ndim)
            if layout is Layout.ANY:
                order = tuple(sorted(order, key=lambda axis: -strides[axis]))
            address = self.library.address(array)
            if address in addresses or not _is_dense(spec.shape, strides, order):
                yield name
            addresses.add(address)


@dataclass(frozen=True)
class _Output:
    call: _Call
    name: str

    def poison(self) -> None:
        self.write(_poison(self.call.case.outputs[self.name], self.call.case))

    def read(self) -> Array:
        return self.call.library.download(self.call.outputs()[self.name])

    def write(self, array: Array) -> None:
        self.call.library.assign(self.call.outputs()[self.name], array)


def _do_nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _translate(error: BaseException) -> NoReturn:
    if isinstance(error, NotImplementedError):
        said = str(error).strip().splitlines()
        raise Unsupported(said[0] if said else "the function raised NotImplementedError") from None
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        raise MemoryError(str(error)) from None
    raise KernelError(*describe_exception(error)) from None


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _is_dense(shape: Shape, strides: Shape, order: Shape) -> bool:
    expected = 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] != expected:
            return False
        expected *= shape[axis]
    return True
