"""From a layer's operation to the kernel of one of its passes."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from layermark.backends._shared.torch_devices import Target
from layermark.backends.kernel import Kernel, Request
from layermark.backends.torch._operation import CallSetting, Operation
from layermark.backends.torch._tensors import Slot
from layermark.core.axes import Layout, Mode
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.tensors import Arrays, Role, Spec
from layermark.devices.base import Launch, in_turn

# The others have no kernels for channels_last, or no use for it.
_FASTER_IN_CHANNELS_LAST = (
    *("convolution", "pooling", "batchnorm", "resize"),
    *(
        "activation",
        "eltwise",
        "dropout",
        "bypass",
        "cast",
        "concat",
        "split",
    ),  # as their neighbours
)


def kernel_of(
    operation_of: Callable[[Any, CallSetting], Operation], request: Request, target: Target
) -> Kernel:
    case = request.case
    layout = _layout(case, target)
    with _translated_errors():
        setting = CallSetting(
            case.mode, case.precision, layout, target.kind, request.inputs, target.address
        )
        return _Pass(operation_of(case.layer, setting), request, layout, target).kernel()


def _layout(case: Case, target: Target) -> Layout:
    layouts = set(map(case.layout_of, (case.inputs | case.outputs).values()))
    if Layout.NC1HWC0 in layouts:
        raise Unsupported("PyTorch has no blocked layout")
    if Layout.NHWC in layouts and not target.has_channels_last:
        raise Unsupported(f"PyTorch has no channels_last on the {target.kind}")
    if case.stored_layout is not Layout.ANY:
        return case.stored_layout
    is_faster = case.layer.kind in _FASTER_IN_CHANNELS_LAST
    return (
        Layout.NHWC if is_faster and target.prefers_channels_last(case.precision) else Layout.NCHW
    )


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise Unsupported(f"PyTorch: {str(error).splitlines()[0]}") from None
    except RuntimeError as error:  # only some devices raise `OutOfMemoryError`
        if re.search("out of memory|can't allocate memory", str(error)):
            raise MemoryError(str(error).splitlines()[0]) from None
        raise


class _Pass:
    def __init__(
        self, operation: Operation, request: Request, layout: Layout, target: Target
    ) -> None:
        self._operation, self._request, self._case = operation, request, request.case
        self._layout, self._device = layout, target.address
        self._flags = set(operation.flags)
        self._inputs: dict[str, Slot] = {}

    def kernel(self) -> Kernel:
        case, operation = self._case, self._operation
        launch, outputs, y = self._backward() if case.mode.is_backward else self._forward()
        launch()  # shows where PyTorch puts the outputs
        copies = self._copies(outputs)
        for name in case.outputs.keys() & self._inputs.keys():  # updated in place by that call
            outputs[name] = self._inputs[name]
            outputs[name].write(self._request.inputs[name])

        def masks() -> Arrays:
            """No input is zero, so the zeros of y are the mask."""
            return {"mask": y.read() != 0}

        calls = filter(None, (operation.name, "copy_" if copies else ""))
        chosen = f":{self._layout}" if case.stored_layout is Layout.ANY else ""
        return Kernel(
            in_turn(launch, *copies),
            outputs,
            "+".join(calls) + chosen,
            flags=tuple(self._flags),
            drawn_masks=masks if operation.draws_mask else None,
            capturable=False,
        )

    def _forward(self) -> tuple[Launch, dict[str, Slot], Slot]:
        """In training it records what the backward passes need, as it would in a model."""
        case, operation = self._case, self._operation
        is_quantised = case.weight_formats or case.precision.is_quantised
        learns = case.mode is Mode.FORWARD and not is_quantised
        sources = [
            self._source(name, case.inputs[name], learns and name not in operation.constants)
            for name in operation.takes
        ]
        outputs = {name: self._slot(name, case.outputs[name]) for name in operation.gives}
        return _launch(operation.call, sources, list(outputs.values())), outputs, outputs["y"]

    def _backward(self) -> tuple[Launch, dict[str, Slot], Slot]:
        """The forward pass runs once. Only the tensors whose gradients are timed require one."""
        case, operation = self._case, self._operation
        wanted = [name.removeprefix("d") for name in case.outputs]
        read, written = case.layer.inputs(Mode.FORWARD), case.layer.outputs(Mode.FORWARD)
        given = {name: self._source(name, read[name], name in wanted) for name in operation.takes}
        results = {name: self._slot(name, written[name]) for name in operation.gives}
        _launch(operation.call, list(given.values()), list(results.values()))()
        ends = [name for name in results if f"d{name}" in case.inputs]
        ys, xs = [results[name].value for name in ends], [given[name].value for name in wanted]

        def gradients(*dys: Tensor) -> Sequence[Tensor]:
            return cast(Sequence[Tensor], torch.autograd.grad(ys, xs, dys, retain_graph=True))

        sources = [self._source(f"d{name}", case.inputs[f"d{name}"]) for name in ends]
        outputs = {name: self._slot(name, spec) for name, spec in case.outputs.items()}
        return _launch(gradients, sources, list(outputs.values())), outputs, results["y"]

    def _slot(self, name: str, spec: Spec) -> Slot:
        form = self._operation.forms.get(name.removeprefix("d"))
        dtype = np.dtype((form and form.dtype) or spec.dtype(self._case.precision))
        return Slot(spec.shape, dtype, spec.fixed_layout or self._layout, self._device, form)

    def _source(self, name: str, spec: Spec, has_gradient: bool = False) -> "Slot | _Handed":
        slot = self._slot(name, spec)
        if name in self._request.shared:
            earlier = cast(Slot, self._request.shared[name])
            if not earlier.lies_in(slot.layout):
                self._flags.add("reorders")
            return _Handed(earlier, slot)
        slot.value = slot.allocate().detach()
        if name in self._request.inputs:
            slot.write(self._request.inputs[name])
        else:  # the gradients that are timed do not depend on it
            slot.value.fill_(1)
        slot.value.requires_grad_(has_gradient and slot.value.is_floating_point())
        self._inputs[name] = slot
        return slot

    def _copies(self, outputs: dict[str, Slot]) -> list[Launch]:
        """An output must be written, which a view is not, and in the layout asked for."""
        others = (*self._inputs.values(), *cast(dict[str, Slot], self._request.shared).values())
        taken, copies = {_storage(slot.value) for slot in others}, []
        for name, slot in outputs.items():
            is_view = _storage(slot.value) in taken or 0 in slot.value.stride()
            is_data = self._case.outputs[name].role is Role.DATA
            taken.add(_storage(slot.value))
            if is_view or (is_data and not slot.lies_in(slot.layout)):
                self._flags |= set() if is_view else {"reorders"}
                copies.append(_copier(slot))
                copies[-1]()
        return copies


class _Handed:
    """In a network, an earlier kernel's output, which is a new tensor in every call."""

    def __init__(self, earlier: Slot, own: Slot) -> None:
        self._earlier, self._own = earlier, own

    @property
    def value(self) -> Tensor:
        return self._own.formed(self._earlier.plain())


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _launch(
    call: Callable[..., Any], sources: Sequence[Slot | _Handed], outputs: Sequence[Slot]
) -> Launch:
    def launch() -> None:
        # Freed first, so that the call gets the same memory again: in cache, and poisoned.
        for slot in outputs:
            slot.value = None
        results = call(*[source.value for source in sources])
        if isinstance(results, Tensor):
            outputs[0].value = results
        else:
            for slot, result in zip(outputs, results, strict=False):
                slot.value = result

    return launch


def _copier(slot: Slot) -> Launch:
    target = slot.allocate().detach()
    handed_on = target.detach().requires_grad_(slot.value.requires_grad)

    def copy() -> None:
        target.copy_(slot.value.detach())
        slot.value = handed_on

    return copy
