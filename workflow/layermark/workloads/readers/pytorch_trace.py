"""Runs a PyTorch model once, and records the operators that it calls.

With autograd's dispatch turned off, a dispatch mode sees each operator as the model called it,
such as `linear` or `scaled_dot_product_attention`, whatever the device. One that has no reader is
decomposed by PyTorch's own rule. That is how `reshape` or `matmul` shows the copies that it makes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from layermark.runtimes.pytorch import LoadedModel, run_by_module
from layermark.workloads.readers.pytorch_calls import READERS
from layermark.workloads.readers.pytorch_calls.call import Call, Operand


class _Contents(NamedTuple):
    """What is known of the values in one storage, which all its views share."""

    writer: int | None = None
    follows_input: bool = False
    needs_gradient: bool = False


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    results: list[Operand] = field(default_factory=list)  # the model's outputs
    batch: int = 1


def trace_of(model: LoadedModel) -> Trace:
    inputs = _tensors((model.args, model.kwargs))
    recorder = _Recorder(inputs)
    with (
        torch._C._AutoDispatchBelowAutograd(),
        torch.enable_grad(),
        _without_fast_path(),
        _keeping_buffers(model.module),
        recorder,
    ):
        outputs = run_by_module(model, recorder.within)
    batch = next((len(tensor) for tensor in inputs if tensor.ndim), 1)
    return Trace(recorder.calls, list(map(recorder.operand, _tensors(outputs))), batch)


def _tensors(nested: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _records_gradient() -> bool:
    """False under `no_grad`, but true in a custom autograd function, which turns off both modes."""
    is_in_function = not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    return bool(torch.is_grad_enabled() or is_in_function)


@contextmanager
def _keeping_buffers(module: Any) -> Iterator[None]:
    """In training, a run would change the running statistics of the caller's model."""
    before = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        yield
    finally:
        for buffer, values in before:
            buffer.data = values


@contextmanager
def _without_fast_path() -> Iterator[None]:
    """On its fast path, a whole `TransformerEncoderLayer` is one operator."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, inputs: list[Any]) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.modules = [""]  # the paths of the modules that are running, innermost last
        self._outer_operators: list[str] = []
        self._contents = WeakIdKeyDictionary()
        self._detached = WeakIdKeyDictionary()  # views through which no gradient flows
        for tensor in inputs:
            self._contents[tensor.untyped_storage()] = _Contents(None, True, tensor.requires_grad)

    @contextmanager
    def within(self, path: str) -> Iterator[None]:
        self.modules.append(path)
        try:
            yield
        finally:
            self.modules.pop()

    def operand(self, tensor: Any) -> Operand:
        unwritten = _Contents(needs_gradient=tensor.requires_grad)
        known = self._contents.setdefault(tensor.untyped_storage(), unwritten)
        return Operand(
            tuple(tensor.shape),
            tensor.stride(),
            str(tensor.dtype).removeprefix("torch."),
            known.writer,
            known.follows_input,
            known.needs_gradient and tensor not in self._detached,
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.strip("_")
        outermost = [*self._outer_operators, func._schema.name][0]
        if name not in READERS:
            self._outer_operators.append(outermost)
            try:
                with self:
                    result = func.decompose(*args, **kwargs)
            finally:
                self._outer_operators.pop()
            if result is not NotImplemented:
                return result
        given = {each.name: each.default_value for each in func._schema.arguments}
        given |= dict(zip(given, args, strict=False)) | kwargs
        arguments = {key: self._described(value) for key, value in given.items()}
        result = func(*args, **kwargs)
        read, written = _tensors((args, kwargs)), _tensors(result)
        storages = [tensor.untyped_storage() for tensor in read]
        is_view = all(any(each.untyped_storage() is s for s in storages) for each in written)
        if is_view and (not func._schema.is_mutable or torch.Tag.inplace_view in func.tags):
            if name == "detach" or any(tensor in self._detached for tensor in read[:1]):
                self._detached.update((tensor, True) for tensor in written)
        else:
            call = Call(name, outermost, self.modules[-1], arguments, _records_gradient())
            self._record(call, written)
        return result

    def _described(self, value: Any) -> Any:
        """An argument without its data, so that the trace keeps no tensor alive."""
        if isinstance(value, list | tuple):
            return list(map(self._described, value))
        return self.operand(value) if isinstance(value, torch.Tensor) else value

    def _record(self, call: Call, written: list[Any]) -> None:
        # An operator such as `zeros_like` takes only the shape of its argument.
        operands = [] if call.name.endswith("_like") or "new_" in call.name else call.operands
        follows_input = any(each.follows_input for each in operands)
        learns = call.records_gradient and any(each.needs_gradient for each in operands)
        for tensor in written:
            contents = _Contents(
                len(self.calls), follows_input, learns and tensor.is_floating_point()
            )
            self._contents[tensor.untyped_storage()] = contents
        call.results.extend(map(self.operand, written))
        self.calls.append(call)
