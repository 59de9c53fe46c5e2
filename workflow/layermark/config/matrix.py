"""Layers times axes: every run that is asked for, each once."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import NamedTuple

from layermark.backends.search import OPEN_CHOICES
from layermark.config.axes import DEFAULTS, Axes
from layermark.config.contenders import check_names
from layermark.config.conversions import conversions_of
from layermark.config.kernels import check_kernels
from layermark.config.models import cache_bytes, resident_bytes
from layermark.config.setups import Automatic, check_devices, own_axes, setups_of
from layermark.config.weights import WEIGHT_AXES, in_each_format
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.errors import BadInput, Place, warn
from layermark.core.layer import Layer
from layermark.devices.host import usable_cores
from layermark.layers._network import Network
from layermark.layers._stored_weights import StoredWeights
from layermark.runtimes import Model
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Generation

MOST_RUNS = 200_000

_warn_once = cache(warn)
_CORES_HERE = usable_cores()

Matrix = dict[Run, list[SourceLayer]]  # each run, and the layers of the sources that it stands for


class Reading(NamedTuple):
    """What a workload's sum must say about how its source was read."""

    skipped: tuple[tuple[str, int], ...] = ()  # work that is no layer: each type, and how many
    skipped_without_work: int = 0
    note: str = ""
    generation: Generation | None = None


@dataclass(frozen=True)
class Entry:
    items: Sequence[SourceLayer]
    axes: Axes = field(default_factory=dict)  # these beat the matrix's, and what the items state
    place: Place | None = None
    workload: str = ""  # if its items are one source's: a name that no other entry has
    reading: Reading = field(default_factory=Reading)
    conversions: bool = False  # whether those between layouts get rows too
    is_model: bool = False  # its layers run together, so the rules for whole models apply
    counts_layers: bool = False  # an item's count is of layers with weights of their own, not calls
    model: Model | None = None  # if its source can also run whole


class Use(NamedTuple):
    """A run that an entry asks for."""

    entry: Entry
    item: SourceLayer
    batch_sizes: Sequence[int]  # those that lead to this run; none if the item keeps its own n
    run: Run
    weights: Sequence[str] = ()  # the choices of that axis that lead to it; none if it has no part
    is_cooled: bool = False  # it is cold only because its model's weights exceed the cache


def refuse_too_many(count: int, place: Place | None) -> None:
    if count > MOST_RUNS:
        raise BadInput(f"the matrix reaches {count:,} runs; the limit is {MOST_RUNS:,}", place)


def check_size(entries: Sequence[Entry], axes: Axes) -> None:
    total, axes = 0, {**DEFAULTS, **axes}
    for entry in entries:
        for item in entry.items:
            own = _axes_of(item, entry, axes)
            others = math.prod(len(v) for name, v in own.items() if name != "batch_sizes")
            total += others * (1 if _keeps_its_n(item, entry) else len(own["batch_sizes"]))
        refuse_too_many(total, entry.place)


def expand(
    entries: Sequence[Entry], axes: Axes, automatic: Automatic, cores: int | None = _CORES_HERE
) -> Matrix:
    """`cores` is what `threads: all` means. None leaves that to the node that measures."""
    check_size(entries, axes)
    matrix: Matrix = {}
    widening: dict[Run, Run] = {}  # a run that any model asks for may widen
    for use in uses_of(entries, axes, automatic, cores):
        if use.run.may_widen:
            widening[use.run] = use.run
        matrix.setdefault(use.run, []).append(use.item)
        if use.entry.conversions:
            for run, item in conversions_of(use.run, use.item.name):
                matrix.setdefault(run, []).append(item)
    if not matrix:
        raise BadInput("there is nothing to measure: no layer has the modes that are asked for")
    _check_weights_are_used(matrix, [axes, *(entry.axes for entry in entries)])
    check_names({run.contender for run in matrix})
    check_kernels(matrix)
    matrix = {widening.get(run, run): items for run, items in _with_parts(matrix)}
    if any(run.backend == "function" for run in matrix):  # which is guarded, and cannot rotate
        return {replace(run, must_flush=run.rotates): items for run, items in matrix.items()}
    return matrix


def _check_weights_are_used(matrix: Matrix, every: Sequence[Axes]) -> None:
    """Rows that ignored the axis would be taken for quantised ones."""
    every = [*every, *own_axes({"backends": tuple({run.contender for run in matrix})})]
    is_asked = any(any(axes.get("group_size", ())) for axes in every) or any(
        each not in (None, "same") for axes in every for each in axes.get("weights", ())
    )
    if is_asked and not any(run.case.weight_formats for run in matrix):
        raise BadInput(
            "weights and group_size would change no layer here. They are for fully_connected, "
            "moe and a lone matmul, and group_size needs weights such as int4"
        )


def uses_of(
    entries: Sequence[Entry], axes: Axes, automatic: Automatic, cores: int | None = _CORES_HERE
) -> Iterator[Use]:
    automatic = cache(automatic)
    for entry in entries:
        check_devices(shared := {**DEFAULTS, **axes, **entry.axes}, automatic, entry.place)
        # A contender's own options beat even the entry's.
        by_contender = (replace(entry, axes={**entry.axes, **own}) for own in own_axes(shared))
        uses = [use for each in by_contender for use in _uses(each, axes, automatic, cores)]
        yield from _as_one_model(uses, entry, shared, cores) if entry.is_model else uses


def _as_one_model(
    uses: Sequence[Use], entry: Entry, axes: Axes, cores: int | None
) -> Iterator[Use]:
    """A layer may widen, and weights that exceed the cache are cold unless `cache` is given."""
    cases = ((use.item, use.run.case) for use in uses)
    is_large = resident_bytes(cases, entry.counts_layers) > cache_bytes(is_here=bool(cores))
    for use in uses:
        run, is_open = use.run, {**axes, **use.entry.axes}["cache"] == (None,)
        if use.item.count and run.case.precision.wider:
            run = replace(run, may_widen=True)
        if is_large and is_open and run.options.cache == "hot" and run.case.is_weight_bound:
            run = replace(run, options=replace(run.options, cache="cold"))
        yield use._replace(run=run, is_cooled=run.options != use.run.options)


def _uses(entry: Entry, axes: Axes, automatic: Automatic, cores: int | None) -> Iterator[Use]:
    chosen = {**DEFAULTS, **axes, **entry.axes}
    setups = {flag: setups_of(chosen, flag, automatic, cores) for flag in (False, True)}
    for item, batch_sizes, weights, case in cases_of(entry, chosen):
        for contender, options in dict.fromkeys(
            (contender, _tuned(options, contender.backend, item, case.mode, entry))
            for contender, options in setups[case.layer.has_algorithms]
        ):
            yield Use(entry, item, batch_sizes, Run(case, contender, options), weights)


def _with_parts(matrix: Matrix) -> Iterator[tuple[Run, list[SourceLayer]]]:
    """A part that nobody asked for itself comes before its whole, and counts for nothing."""

    def unfolded(run: Run, items: list[SourceLayer]) -> Iterator[tuple[Run, list[SourceLayer]]]:
        for part in run.parts:
            if part not in matrix:
                layer = part.case.layer
                yield from unfolded(
                    part, [SourceLayer(f"{layer.kind} of {items[0].name}", layer, count=0)]
                )
        yield run, items

    for run, items in matrix.items():
        yield from unfolded(run, items)


def _tuned(options: Options, backend: str, item: SourceLayer, mode: Mode, entry: Entry) -> Options:
    """With what the item's file states, unless the entry says otherwise."""
    if isinstance(item.layer, Network):
        return options.for_part(item.layer)
    for _, asked, in_dnnmark in (each for each in item.tunings if each.mode is mode):
        algorithm, limit = in_dnnmark if options.algorithm == "dnnmark" else asked
        if algorithm and (options.algorithm == "dnnmark" or "algorithm" not in entry.axes):
            if backend == "cudnn" or algorithm in OPEN_CHOICES:
                options = replace(options, algorithm=algorithm)
            else:
                _warn_once(f"{item.source}: {algorithm} is cuDNN's, so {backend} ignores it")
        if limit is not None and "workspace_limit" not in entry.axes:
            options = replace(options, workspace_limit=limit)
    return options


def _counted_once(items: Sequence[SourceLayer]) -> list[SourceLayer]:
    """A log counts a layer once in each pass. Asked for other passes, it keeps its commonest."""
    calls: Counter[tuple[Hashable, Mode]] = Counter()
    for item in items:
        for mode in item.modes:
            calls[_identity(item), mode] += item.count
    commonest = dict(key for key, _ in reversed(calls.most_common()))
    return [item for item in items if not item.modes or commonest[_identity(item)] in item.modes]


def _identity(item: SourceLayer) -> Hashable:
    return item.source, item.layer, item.precision, item.layout


def _axes_of(item: SourceLayer, entry: Entry, axes: Axes) -> Axes:
    """The item's own beat the matrix's, and the entry's beat both."""
    stated = {
        "modes": item.modes,
        "precisions": (item.precision,) if item.precision else (),
        "layouts": (item.layout,) if item.layout else (),
        **dict.fromkeys(WEIGHT_AXES, (None,) if _states_weights(item.layer) else ()),
    }
    return {**axes, **{name: values for name, values in stated.items() if values}, **entry.axes}


def _states_weights(layer: Layer) -> bool:
    return isinstance(layer, StoredWeights) and layer.weights != "same"


def _keeps_its_n(item: SourceLayer, entry: Entry) -> bool:
    return item.states_batch and "batch_sizes" not in entry.axes


def cases_of(
    entry: Entry, axes: Axes
) -> Iterator[tuple[SourceLayer, Sequence[int], Sequence[str], Case]]:
    """Each case, with its item and with the batch sizes and the weights that lead to it."""
    for item in _counted_once(entry.items) if "modes" in entry.axes else entry.items:
        own = _axes_of(item, entry, axes)
        modes = item.passes(own["modes"])
        for sized, batch_sizes in _resized(item, entry, own["batch_sizes"]).items():
            formats = in_each_format(
                sized, own["weights"], own["group_size"], is_alone=not entry.workload
            )
            for layer, mode, precision, layout in product(
                formats, modes, own["precisions"], own["layouts"]
            ):
                case = Case(layer, mode, Precision(precision), Layout(layout))
                yield item, batch_sizes, formats[layer], case


def _resized(item: SourceLayer, entry: Entry, batch_sizes: Sequence[int]) -> dict[Layer, list[int]]:
    if _keeps_its_n(item, entry):
        return {item.layer: []}
    layers: dict[Layer, list[int]] = {}
    for batch in batch_sizes:
        try:
            layers.setdefault(item.at_batch(batch), []).append(batch)
        except BadInput as error:
            raise BadInput(f"at batch size {batch}, {error.problem}", entry.place) from None
    return layers
