"""Measuring now, without Snakemake and without keeping a store."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from layermark.analysis.folder import Results
from layermark.config.axes import SPELLINGS, parse_axis
from layermark.config.keys import SETTINGS
from layermark.config.matrix import Entry, Matrix, expand
from layermark.core.axes import Mode
from layermark.core.case import Placement, Run
from layermark.core.errors import BadInput, Place, Unavailable
from layermark.core.schedule import Schedule
from layermark.core.values import parse_key, spell
from layermark.measure.process import probe
from layermark.measure.selection import automatic_backend
from layermark.measure.supervisor import supervise
from layermark.store.cases import Store
from layermark.workloads.networks import RUN_MODE, with_network
from layermark.workloads.sources import Dims, read_workloads
from layermark.workloads.workload import Workload


class BenchRequest:
    """Sources with the flags of one command, as typed. The flags beat what the sources state."""

    def __init__(
        self,
        sources: Iterable[str],
        flags: Mapping[str, Sequence[str]],
        run_mode: str | None = None,
        dims: Dims | None = None,
        conversions: bool = False,
    ) -> None:
        self._axes = {}
        for flag, texts in flags.items():
            place, name = Place(f"--{flag.replace('_', '-')}"), SPELLINGS[flag]
            if texts:
                self._axes[name] = parse_axis(name, ((text, place) for text in texts))
        run_mode = run_mode and parse_key("run_mode", run_mode, RUN_MODE)
        self._automatic = cache(partial(automatic_backend, probe))
        self._workloads = [each for source in sources for each in read_workloads(source, dims=dims)]
        self.entries = [
            Entry(with_network(workload.items, run_mode), self._axes, conversions=conversions)
            for workload in self._workloads
        ]

    def matrix(self, **defaults: tuple[str, ...]) -> Matrix:
        return expand(self.entries, defaults, self._automatic)

    def workloads_by_setup(self) -> Iterator[tuple[Workload, str, Matrix]]:
        """Each source of several layers, in each way of running it once."""
        choices = {name: [(value,) for value in values] for name, values in self._axes.items()}
        if modes := self._axes.get("modes"):
            choices["modes"] = [modes]
            if {Mode.INFERENCE, Mode.FORWARD} <= set(modes):  # no step has both
                choices["modes"] = [(Mode.INFERENCE,), tuple(set(modes) - {Mode.INFERENCE})]
        varying = [name for name in choices if len(choices[name]) > 1 and name != "modes"]
        for workload, entry in zip(self._workloads, self.entries, strict=True):
            if len({item.layer for item in workload.items}) < 2:
                continue
            for values in product(*choices.values()):
                axes = dict(zip(choices, values, strict=True))
                setup = ", ".join(f"{name}={spell(axes[name][0])}" for name in varying)
                with suppress(BadInput):  # a device with a backend that it does not suit
                    yield workload, setup, expand([Entry(entry.items, axes)], {}, self._automatic)


def schedule_of(**settings: object) -> Schedule:
    return Schedule(**{k: parse_key(k, spell(value), SETTINGS[k]) for k, value in settings.items()})


def by_placement(runs: Iterable[Run]) -> dict[Placement, list[Run]]:
    groups: dict[Placement, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.placement, []).append(run)
    return groups


def measure_now(matrix: Matrix, schedule: Schedule, tell: Callable[[str], None]) -> Results:
    with TemporaryDirectory(prefix="layermark-") as folder:
        store, unavailable = Store(Path(folder)), {}
        for placement, runs in by_placement(matrix).items():
            try:
                supervise(runs, store, schedule, tell)
            except Unavailable as error:
                unavailable[placement] = str(error)
        if schedule.deadline:
            matrix = {run: items for run, items in matrix.items() if store.load(run)}
        return Results.collect(matrix, store, schedule.rounds, unavailable)
