"""What a kernel's parameters mean: which cases it serves, and what it is given for each."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

from layermark.core.axes import Precision
from layermark.core.case import Case
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, Unsupported
from layermark.core.layer import Layer, shorthand
from layermark.core.tensors import Array
from layermark.core.values import shorten
from layermark.layers import KINDS, layer_type, parse_layer

_Parameter = inspect.Parameter


def tensor_names(layer: Layer) -> list[str]:
    """Of all its passes: inputs first, and then outputs."""
    cases = [
        Case(layer, mode, each) for each in (Precision.F32, Precision.INT8) for mode in layer.modes
    ]
    names = [name for case in cases for name in case.inputs]
    return list(dict.fromkeys(names + [name for case in cases for name in case.outputs]))


@cache
def tensors_of_type(kind: str) -> list[str]:
    """With those that only some options bring, such as a bias."""
    examples = (parse_layer(f"{kind} {keys}") for keys in layer_type(kind).examples)
    return list(dict.fromkeys(name for layer in examples for name in tensor_names(layer)))


def _all_tensors(layer: Layer) -> list[str]:
    return list(dict.fromkeys((*tensor_names(layer), *tensors_of_type(layer.kind))))


def _keys(layer: Layer) -> dict[str, str]:
    """Each key by its parameter. One that a tensor's name hides has an underscore, as in `w_`."""
    tensors = _all_tensors(layer)
    return {key + "_" * (key in tensors): key for key in layer.spellings()}


def known_names(layer: Layer) -> list[str]:
    """All that a parameter may be called."""
    return [*_all_tensors(layer), *_keys(layer), "mode"]


def key_value(layer: Layer, key: str) -> Any:
    """A shorthand such as `stride` is one number if its axes agree, and otherwise a tuple."""
    fields = layer.spellings()[key]
    values = layer.along_axes(key) if len(fields) > 1 else (getattr(layer, fields[0]),)
    return values[0] if len(set(values)) == 1 else values


def served_type(contender: Contender) -> str:
    """The one layer type that a kernel is for, if `layer=` or the function's own name says so."""
    return contender.layer or (contender.kernel_name if contender.kernel_name in KINDS else "")


def check_names(names: Collection[str], layers: Iterable[Layer], place: Place) -> None:
    """Refuses parameters that fit none of these layers, and lists the names of the nearest."""
    nearest: tuple[list[str], Layer] | None = None
    for layer in layers:
        known = known_names(layer)
        if not (unknown := [name for name in names if name not in known]):
            return
        if not nearest or len(unknown) < len(nearest[0]):
            nearest = unknown, layer
    if nearest:
        raise BadInput(_no_such_name(nearest[0][0], nearest[1]), place)


def _no_such_name(name: str, layer: Layer) -> str:
    names = ", ".join(known_names(layer))
    return (
        f"the parameter {shorten(name)} is not a tensor or a key of {layer.kind}, which has {names}"
    )


def arrays_named(annotation: str) -> str:
    """The library that an annotation such as `torch.Tensor` asks for; empty for NumPy."""
    return next((name for name in ("torch", "cupy") if name in annotation.lower()), "")


@dataclass(frozen=True)
class Signature:
    contender: Contender
    parameters: Mapping[str, _Parameter]  # without *args and **kwargs
    takes_all: bool  # by **kwargs
    arrays: str

    @classmethod
    def of(cls, function: Callable[..., Any], contender: Contender) -> Self:
        try:
            every = inspect.signature(function).parameters.values()
        except ValueError:
            problem = "has no named parameters; wrap it in a Python function"
            raise BadInput(problem, Place(contender.kernel)) from None
        bound = function.keywords if isinstance(function, partial) else {}
        named = {
            each.name: each
            for each in every
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
        }
        annotation = next((each.annotation for each in named.values()), "")
        with suppress(Exception):  # it is text under `from __future__ import annotations`
            annotation = eval(annotation, inspect.unwrap(function).__globals__)
        takes_all = any(each.kind is each.VAR_KEYWORD for each in every)
        return cls(contender, named, takes_all, arrays_named(str(annotation)) or "numpy")

    @property
    def name(self) -> str:
        return self.contender.kernel_name

    def takes(self, name: str) -> bool:
        return self.takes_all or name in self.parameters

    def check(self) -> None:
        """Before any case is known, the parameters must at least fit some layer."""
        kinds = [only] if (only := served_type(self.contender)) else KINDS
        layers = (parse_layer(f"{k} {keys}") for k in kinds for keys in layer_type(k).examples)
        # A layer with many operands has names, such as x7, that no example has.
        names = [name for name in self.parameters if not name[-1].isdigit()]
        check_names(names, layers, Place(self.contender.kernel))

    def check_serves(self, case: Case) -> None:
        """Raises `Unsupported`, with the reason."""
        layer, only = case.layer, served_type(self.contender)
        if only not in ("", layer.kind):
            raise Unsupported(f"{self.name} is for the layer type {only}")
        known = known_names(layer)
        if unknown := [name for name in self.parameters if name not in known]:
            raise Unsupported(_no_such_name(unknown[0], layer))
        if self.takes("mode"):
            return
        inputs, outputs = case.inputs, case.outputs
        for name, spec in inputs.items():
            is_optional = not spec.needed or (name in outputs and outputs[name].flag_if_absent)
            if not (is_optional or self.takes(name)):
                raise Unsupported(f"{self.name} does not take {name}, an input of this pass")
        for name, parameter in self.parameters.items():
            is_given = name in (*inputs, *outputs, *layer.spellings(), *_keys(layer))
            if not is_given and parameter.default is _Parameter.empty:
                raise Unsupported(
                    f"{self.name} needs {name}, which this case lacks; {name}=None would serve it"
                )

    def bound(
        self, function: Callable[..., Any], case: Case, tensors: Mapping[str, Array]
    ) -> Callable[[], Any]:
        """The call, with its arguments. A tensor that the pass lacks is None, or its default."""
        layer = case.layer
        values = {name: key_value(layer, key) for name, key in _keys(layer).items()}
        values |= {"mode": str(case.mode), **tensors}
        keywords = {
            name: values.get(name, None if each.default is each.empty else each.default)
            for name, each in self.parameters.items()
        }
        leading = [n for n, each in self.parameters.items() if each.kind is each.POSITIONAL_ONLY]
        arguments = [keywords.pop(name) for name in leading]
        rest = {n: v for n, v in values.items() if self.takes_all and n not in self.parameters}
        return partial(function, *arguments, **keywords, **rest)

    def ignored(self, case: Case) -> list[str]:
        """What the case sets and the function does not take, as `stride=2`: a likely cause."""
        layer = case.layer
        settings = dict(word.split("=") for word in str(layer).split()[1:])
        taken = {shorthand(name.removesuffix("_")) for name in self.parameters}
        keys = [key for key in settings if shorthand(key) not in taken and _is_hidden(layer, key)]
        inputs = [name for name in case.inputs if name not in (*self.parameters, *case.outputs)]
        return [] if self.takes_all else inputs + [f"{key}={settings[key]}" for key in keys]


def _is_hidden(layer: Layer, key: str) -> bool:
    """Whether a kernel learns it only by name. Sizes and a bias show in the tensors instead."""
    kept = (word for word in str(layer).split() if not word.startswith(f"{key}="))
    try:
        without = parse_layer(" ".join(kept))
    except BadInput:  # the layer cannot do without it
        return False
    mode = layer.modes[0]
    return without.inputs(mode) == layer.inputs(mode)
