"""A whole PyTorch model, under PyTorch's default settings unless its recipe changes one."""

import inspect
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.profiler import ProfilerActivity, record_function
from torch.utils._pytree import tree_leaves, tree_map_only

from layermark.backends._shared.torch_devices import Card, Target
from layermark.core.axes import Mode
from layermark.core.case import Run
from layermark.core.tensors import Array
from layermark.layers._model import WholeModel
from layermark.runtimes.pytorch import LoadedModel, load, run_by_module
from layermark.runtimes.recipe import (
    WHOLE_CALL,
    ModelInput,
    Profile,
    ProfileEntry,
    Recipe,
    RunningModel,
    torch_from_json,
)

_MODULE = "module:"  # before a module's path, in the name of a range of the profile
_BACKWARD = "autograd::engine::evaluate_function: "


class Running(RunningModel):
    """A recipe sees `torch`, `model`, and each input under the name that `forward` gives it."""

    def __init__(self, layer: WholeModel, recipe: Recipe, run: Run, device: Target) -> None:
        self._card = device if isinstance(device, Card) else None
        self._is_training = run.case.mode is not Mode.INFERENCE
        if self._card:
            self._card.free_bytes()  # which makes it the current card
        elif run.options.threads:
            torch.set_num_threads(run.options.threads)
        self.has_tf32 = (
            device.kind == "gpu" and not torch.version.hip and torch.cuda.is_tf32_supported()
        )
        torch.manual_seed(0)  # on every card too, for what the user's code draws there
        self._loaded = loaded = load(torch_from_json(layer.source), device.address)
        values = tree_map_only(
            torch.Tensor, lambda t: t.to(device.address), [*loaded.args, *loaded.kwargs.values()]
        )
        given = dict(zip(self._names_of_inputs(), values, strict=True))
        self._names = list(given)
        self.inputs = [
            ModelInput(name, str(value.dtype).removeprefix("torch."), value.ndim and len(value))
            for name, value in given.items()
            if isinstance(value, torch.Tensor)
        ]
        self._variables = {"torch": torch, "model": loaded.module.to(device.address), **given}
        exec("\n".join(recipe.once), self._variables)
        self._each_call = compile("\n".join(recipe.each_call), "<recipe>", "exec")
        self._gradients: list[Any] = []
        self.outputs = self._first_outputs()
        if self._is_training:  # so that a backward pass that fails does so now
            self.run()

    def _names_of_inputs(self) -> list[str]:
        loaded = self._loaded
        parameters = inspect.signature(loaded.module.forward).parameters.values()
        stated = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        if loaded.is_exported:  # `forward` has the names of its keyword arguments too
            stated = [name for name in stated if name not in loaded.kwargs]
        spare = (f"input_{number}" for number in range(len(stated), len(loaded.args)))
        names = [*stated[: len(loaded.args)], *spare, *loaded.kwargs]
        return [
            name if name.isidentifier() and name not in ("model", "torch") else f"input_{number}"
            for number, name in enumerate(names)
        ]

    def _first_outputs(self) -> list[Array]:
        """Without dropout where it can be turned off: its masks would hide a change's error."""
        model: torch.nn.Module = self._variables["model"]
        training = [] if self._loaded.is_exported else [m for m in model.modules() if m.training]
        for module in training:
            module.training = False
        torch.manual_seed(0)
        with torch.no_grad():
            outputs = _tensors(self._with_inputs().run())
        for module in training:
            module.training = True
        return [
            (each.float() if each.is_floating_point() else each).numpy(force=True).copy()
            for each in outputs
        ]

    def _with_inputs(self) -> LoadedModel:
        variables, loaded = dict(self._variables), self._loaded
        exec(self._each_call, variables)
        values, positional = [variables[name] for name in self._names], len(loaded.args)
        kwargs = dict(zip(loaded.kwargs, values[positional:], strict=True))
        return LoadedModel(variables["model"], tuple(values[:positional]), kwargs, *loaded[3:])

    def run(self) -> None:
        with torch.set_grad_enabled(self._is_training):
            self._backward(self._with_inputs().run())

    def _backward(self, result: Any) -> None:
        if self._is_training and (outputs := [t for t in _tensors(result) if t.requires_grad]):
            if not self._gradients:
                self._gradients = [torch.randn_like(each) / each.numel() for each in outputs]
            torch.autograd.backward(outputs, self._gradients)
            self._variables["model"].zero_grad()

    def synchronise(self) -> None:
        if self._card:
            self._card.module.synchronize()

    def profiles(self, calls: int) -> list[Profile]:
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it prints every start and stop
        supported = torch.profiler.supported_activities()
        on_card = bool(self._card) and len(supported) > 1  # else the host's times must do
        profiles = []
        for _ in range(calls):
            with (
                torch.profiler.profile(
                    activities=supported if on_card else [ProfilerActivity.CPU]
                ) as profiler,
                torch.set_grad_enabled(self._is_training),
            ):
                started = time.perf_counter()
                self._backward(
                    run_by_module(self._with_inputs(), lambda path: record_function(_MODULE + path))
                )
                self.synchronise()
                whole = {WHOLE_CALL: 1e6 * (time.perf_counter() - started)}
            profiles.append(profile_of(profiler.events(), on_card) | whole)
        return profiles


def _tensors(nested: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def profile_of(events: Sequence[Any], on_card: bool) -> Profile:
    """The outermost operators by module. A backward pass counts towards its forward operator."""
    times: Profile = defaultdict(float)
    origins: dict[int, ProfileEntry] = {}  # by autograd's sequence number
    roots = [e for e in events if not e.cpu_parent and e.device_type.name == "CPU"]
    for event, path in _operators(sorted(roots, key=lambda each: each.time_range.start), ""):
        name = event.name.removeprefix(_BACKWARD)
        entry = ProfileEntry(name, ((path, name),))
        if event.name.startswith(_BACKWARD):
            entry = origins.get(event.sequence_nr, entry)
        else:
            origins |= {n: entry for n in _sequence_numbers(event) if n >= 0}
        times[entry] += event.device_time_total if on_card else event.cpu_time_total
    return times


def _operators(events: Sequence[Any], path: str) -> Iterator[tuple[Any, str]]:
    for event in events:
        if event.name.startswith(_MODULE):
            yield from _operators(event.cpu_children, event.name.removeprefix(_MODULE))
        elif "::" in event.name:
            yield event, path
        else:  # a range of the user's own, or a call of the driver
            yield from _operators(event.cpu_children, path)


def _sequence_numbers(event: Any) -> Iterator[int]:
    yield event.sequence_nr
    for child in event.cpu_children:
        yield from _sequence_numbers(child)
