"""Measuring now, without Snakemake and without keeping a store."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

from layermark.analysis.folder import Results
from layermark.analysis.rows import key_of
from layermark.analysis.table import RUN_COLUMNS, Row, run_columns
from layermark.analysis.usage import usage_rows
from layermark.config.axes import SPELLINGS, parse_axis
from layermark.config.ceilings import MEMORY_COPY, ceiling_matrix
from layermark.config.contenders import numbered
from layermark.config.entries import as_workload, named_apart
from layermark.config.keys import SETTINGS
from layermark.config.matrix import Entry, Matrix, Use, expand, uses_of
from layermark.core.case import Placement, Run, kind_of
from layermark.core.contender import Contender
from layermark.core.errors import Place
from layermark.core.schedule import Schedule
from layermark.core.values import parse_key, spell
from layermark.measure.process import probe
from layermark.measure.selection import automatic_backend
from layermark.measure.supervisor import supervise
from layermark.pipeline.fetch import fetch_versions, release_variables
from layermark.runtimes import TorchModel
from layermark.store.cases import PrivateStore, Store
from layermark.workloads.networks import RUN_MODE, with_network
from layermark.workloads.sources import Dims, read_workloads
from layermark.workloads.workload import note_ignored_dims


class BenchRequest:
    """Sources with the flags of one command, as typed. The flags beat what the sources state."""

    def __init__(
        self,
        sources: Iterable[str | TorchModel],
        flags: Mapping[str, Sequence[str]],
        run_mode: str | None = None,
        dims: Dims | None = None,
        conversions: bool = False,
        rivals: Sequence[str] = (),
        inputs: str | None = None,
    ) -> None:
        """`rivals` are the contenders of a race, in which one may also meet itself."""
        self._axes = {}
        for flag, texts in flags.items():
            place, name = Place(f"--{flag.replace('_', '-')}"), SPELLINGS[flag]
            if texts:
                self._axes[name] = parse_axis(name, ((text, place) for text in texts))
        run_mode = run_mode and parse_key("run_mode", run_mode, RUN_MODE)
        self._automatic = cache(self._choose_backend)
        self._chosen: list[str] = []
        if rivals:
            self._axes["backends"] = numbered(map(self._rival, rivals))
        self.workloads = workloads = [
            each for source in sources for each in read_workloads(source, dims=dims, inputs=inputs)
        ]
        self.note = note_ignored_dims(dims or {}, workloads)
        self.entries = named_apart(
            as_workload(Entry(items, self._axes, conversions=conversions), each, {}, self.note)
            for each in workloads
            for items in [with_network(each.items, run_mode)]
        )

    def _choose_backend(self, device_kind: str | None) -> str:
        self._chosen.append(automatic_backend(probe, device_kind))
        return self._chosen[-1]

    def _rival(self, text: str) -> Contender:
        (contender,) = parse_axis("backends", [(text, Place("--with"))])
        kind = next((kind_of(device) for device in self._axes.get("device", ()) if device), None)
        backend = self._automatic(kind) if contender.backend == "auto" else contender.backend
        return cast(Contender, replace(contender, backend=backend))

    def contender_names(self) -> list[str]:
        return [contender.name for contender in self._axes.get("backends", ())]

    def libraries(self, runs: Iterable[Run]) -> dict[str, str]:
        """Fetches the releases that `runs` need. Returns the variables that make `auto` current."""
        fetch_versions(run.contender for run in runs)
        return {k: v for backend in self._chosen for k, v in release_variables(backend).items()}

    def measure(self, schedule: Schedule, tell: Callable[[str], None]) -> Results:
        matrix = self.matrix()
        variables = self.libraries(matrix)
        results = replace(measure_now(matrix, schedule, tell, variables), usage=self.usage())
        if not any(entry.reading.generation for entry in self.entries):
            return results
        # A language model's speed is shown beside what the memory's bandwidth allows.
        ceilings = ceiling_matrix(matrix, None).items()
        copies = {run: items for run, items in ceilings if items[0].name == MEMORY_COPY}
        once = replace(schedule, rounds=1)
        return replace(results, ceilings=measure_now(copies, once, tell, variables).rows)

    def matrix(self, **defaults: tuple[str, ...]) -> Matrix:
        return expand(self.entries, defaults, self._automatic)

    def usage(self) -> list[Row]:
        """How often each source makes each run of the matrix, for `Results.usage`."""
        return usage_rows(self.uses())

    def uses(self, **defaults: tuple[str, ...]) -> list[Use]:
        return list(uses_of(self.entries, defaults, self._automatic))


def schedule_of(**settings: object) -> Schedule:
    return Schedule(**{k: parse_key(k, spell(v), SETTINGS[k].parser) for k, v in settings.items()})


@dataclass
class Measurement:
    """A matrix on its way to rows."""

    matrix: Matrix
    store: Store
    variables: Mapping[str, str]
    _unavailable: dict[Placement, str] = field(default_factory=dict)

    def take(
        self,
        schedule: Schedule,
        tell: Callable[[str], None],
        undecided: Callable[[], Sequence[Run]] | None = None,
        baselines: Mapping[Run, Run] | None = None,
    ) -> None:
        for device in dict.fromkeys(run.options.device for run in self.matrix):
            runs = [run for run in self.matrix if run.options.device == device]
            self._unavailable |= supervise(
                runs, self.store, schedule, tell, self.variables, undecided, baselines
            )

    def results(self, rounds: int = 1) -> Results:
        """A run that a deadline kept from starting has no row."""
        reached = {
            run: items
            for run, items in self.matrix.items()
            if run.placement in self._unavailable
            or any(map(self.store.load, self.store.variants(run)))
        }
        return Results.collect(reached, self.store, rounds, self._unavailable)

    def rows_by_run(self, rounds: int = 1) -> dict[Run, Row]:
        """For `algorithm: all`, the row of the fastest kernel."""
        rows = sorted(self.results(rounds).rows, key=lambda row: -(row["median_us"] or math.inf))
        runs = {key_of(run_columns(run), *RUN_COLUMNS): run for run in self.matrix}
        return {run: row for row in rows if (run := runs.get(key_of(row, *RUN_COLUMNS)))}


@contextmanager
def measuring(matrix: Matrix, variables: Mapping[str, str]) -> Iterator[Measurement]:
    with TemporaryDirectory(prefix="layermark-") as folder:
        yield Measurement(matrix, PrivateStore(Path(folder)), variables)


def measure_now(
    matrix: Matrix,
    schedule: Schedule,
    tell: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
) -> Results:
    with measuring(matrix, variables or {}) as measurement:
        measurement.take(schedule, tell)
        return measurement.results(schedule.rounds)
