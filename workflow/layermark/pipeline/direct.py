"""Measuring now, without Snakemake and without keeping a store."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from layermark.analysis.folder import Results
from layermark.analysis.table import Row
from layermark.analysis.usage import usage_rows
from layermark.config.axes import SPELLINGS, parse_axis
from layermark.config.entries import as_workload, named_apart
from layermark.config.keys import SETTINGS
from layermark.config.matrix import Entry, Matrix, expand, uses_of
from layermark.core.case import Placement, Run
from layermark.core.errors import Place, Unavailable
from layermark.core.schedule import Schedule
from layermark.core.values import parse_key, spell
from layermark.measure.process import probe
from layermark.measure.selection import automatic_backend
from layermark.measure.supervisor import supervise
from layermark.store.cases import Store
from layermark.workloads.networks import RUN_MODE, with_network
from layermark.workloads.sources import Dims, read_workloads
from layermark.workloads.workload import note_ignored_dims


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
        workloads = [each for source in sources for each in read_workloads(source, dims=dims)]
        self.note = note_ignored_dims(dims or {}, workloads)
        self.entries = named_apart(
            as_workload(Entry(items, self._axes, conversions=conversions), each, {}, self.note)
            for each in workloads
            for items in [with_network(each.items, run_mode)]
        )

    def matrix(self, **defaults: tuple[str, ...]) -> Matrix:
        return expand(self.entries, defaults, self._automatic)

    def usage(self) -> list[Row]:
        """How often each source makes each run of the matrix, for `Results.usage`."""
        return usage_rows(uses_of(self.entries, {}, self._automatic))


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
