"""Layers times axes: every run that is asked for, each once."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from layermark.backends import backend_type
from layermark.backends.host import usable_cores
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.errors import BadInput, Place
from layermark.core.layer import Layer
from layermark.workloads.axes import DEFAULTS, Axes
from layermark.workloads.item import Item

MOST_RUNS = 200_000

_OPTIONS = ("threads", "cache", "algorithm", "workspace_limit")

Automatic = Callable[[str | None], str]  # the backend that `auto` means on a kind of device
Matrix = dict[Run, list[Item]]  # each run, and the layers of the sources that it stands for


@dataclass(frozen=True)
class Entry:
    items: Sequence[Item]
    axes: Axes = field(default_factory=dict)  # these beat the matrix's, and what the items state
    place: Place | None = None


def refuse_too_many(count: int, place: Place | None) -> None:
    if count > MOST_RUNS:
        raise BadInput(f"the matrix reaches {count:,} runs; the limit is {MOST_RUNS:,}", place)


def expand(entries: Sequence[Entry], axes: Axes, automatic: Automatic) -> Matrix:
    total = 0
    for entry in entries:
        chosen = {**DEFAULTS, **axes, **entry.axes}
        others = math.prod(len(v) for name, v in chosen.items() if name != "batch_sizes")
        total += others * sum(len(_batches(item, entry, chosen)) for item in entry.items)
        refuse_too_many(total, entry.place)

    automatic = cache(automatic)
    matrix: Matrix = {}
    for entry in entries:
        chosen = {**DEFAULTS, **axes, **entry.axes}
        setups = {flag: _setups(chosen, flag, automatic, entry.place) for flag in (False, True)}
        for item in entry.items:
            for case in _cases(item, entry, chosen):
                for backend, options in setups[case.layer.has_algorithms]:
                    matrix.setdefault(Run(case, backend, options), []).append(item)
    if not matrix:
        raise BadInput("there is nothing to measure: no layer has the modes that are asked for")
    return matrix


def _batches(item: Item, entry: Entry, axes: Axes) -> tuple[int, ...]:
    stands = item.states_batch and "batch_sizes" not in entry.axes
    return (item.layer.n,) if stands else axes["batch_sizes"]


def _cases(item: Item, entry: Entry, axes: Axes) -> Iterator[Case]:
    asked = axes["modes"]
    modes = [
        mode
        for mode in item.layer.modes
        if (mode in asked or (mode.is_backward and "backward" in asked))
        and (item.propagation or mode is not Mode.BACKWARD_DATA)
    ]
    for batch in _batches(item, entry, axes):
        layer = _resized(item.layer, batch, entry.place)
        for mode, precision, layout in product(modes, axes["precisions"], axes["layouts"]):
            yield Case(layer, mode, Precision(precision), Layout(layout))


def _resized(layer: Layer, batch: int, place: Place | None) -> Layer:
    try:
        return layer if batch == layer.n else layer.from_keys(layer.settings() | {"n": str(batch)})
    except BadInput as error:
        raise BadInput(f"at batch size {batch}, {error.problem}", place) from None


def _setups(
    axes: Axes, has_algorithms: bool, automatic: Automatic, place: Place | None
) -> list[tuple[str, Options]]:
    """Each backend with each distinct set of the options that matter to it."""
    setups: dict[tuple[str, Options], None] = {}
    for backend, device in _placements(axes, automatic, place):
        for threads, cache_state, *tuning in product(*(axes[name] for name in _OPTIONS)):
            options = Options(
                device,
                cache_state or backend_type(backend).device_type.default_cache,
                (threads or _all_cores()) if device == "cpu" else None,
                *(tuning if has_algorithms else ()),
            )
            setups[backend, options] = None
    return list(setups)


def _placements(axes: Axes, automatic: Automatic, place: Place | None) -> list[tuple[str, str]]:
    """Each backend on each listed device of its kind, or on its default one if none is listed."""
    kinds = {device: device and device.partition(":")[0] for device in axes["device"]}
    backends = [
        automatic(kind) if name == "auto" else name
        for name in axes["backends"]
        for kind in kinds.values()
    ]
    needs = {backend: backend_type(backend).device_type.kind for backend in backends}
    for device, kind in kinds.items():
        if kind and kind not in needs.values():
            raise BadInput(f"device {device} does not suit backend {', '.join(needs)}", place)
    return [
        (backend, device or needed)
        for backend, needed in needs.items()
        for device in [each for each, kind in kinds.items() if kind in (None, needed)] or [None]
    ]


_all_cores = cache(usable_cores)
