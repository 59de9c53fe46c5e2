"""A config's way to its results folder. The workflow's rules ask this, and hold no logic."""

import gc
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from layermark import __version__
from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.analysis.usage import usage_rows
from layermark.config.ceilings import ceiling_matrix
from layermark.config.keys import Config, load_config
from layermark.config.matrix import expand, uses_of
from layermark.core.errors import BadInput, ending_on_bad_input
from layermark.core.result import now
from layermark.core.schedule import Schedule
from layermark.core.values import digest
from layermark.pipeline import DEFAULT_CONFIG
from layermark.pipeline.advise.study import entries_to_advise, write_advice
from layermark.pipeline.baseline import Baseline, write_comparison
from layermark.pipeline.fetch import fetch_versions
from layermark.pipeline.ledger import Ledger
from layermark.pipeline.shards import shards_of
from layermark.pipeline.site import Site
from layermark.store import locks
from layermark.store.cases import Store
from layermark.store.records import file_trouble, from_run, write_atomically


class Study:
    """Files under `state/` carry a digest of what they stand for, so a change asks for new ones."""

    def __init__(self, config: Config, site: Site, results: Path) -> None:
        self._config, self.site = config, site
        self.folder = results / config.label
        self.state = self.folder / "state"
        self.schedule = Schedule(config.rounds, config.timeout)
        self.started = now()
        self.matrix = expand(config.entries, config.axes, site.automatic, site.cores)
        self.to_advise = entries_to_advise(config, site) if config.advise else []
        self.baseline = Baseline.named(config.baseline, self.folder) if config.baseline else None
        runs = self.matrix | ceiling_matrix(self.matrix, config.ceilings)
        fetch_versions(run.contender for run in runs)
        site.choose_releases(Store(self.folder))
        self.shards, self.unavailable = shards_of(runs, config.rounds, site, Store(self.folder))
        uses = [
            (r.id, i.name, i.source, i.count) for r, items in self.matrix.items() for i in items
        ]
        workloads = [(e.workload, e.reading, len(e.items), e.axes) for e in config.entries]
        shown = (*uses, *workloads, config.axes, self.baseline, *["advise"] * config.advise)
        mark = digest(__version__, *self.shards, *shown, length=16)
        self.ledger = Ledger(self.folder, self.shards, mark)

    def cores(self) -> int | None:
        """What `threads: all` means. On a cluster, the first node to measure settles it."""
        stacks = Store(self.folder).stacks().items()
        measured = (stack["device"]["cores"] for (_, device), stack in stacks if device == "cpu")
        return self.site.cores or next(measured, None)

    def write_plan(self, shard: str, path: str) -> None:
        runs = list(map(from_run, self.shards[shard].runs))
        plan = {
            "folder": str(self.folder),
            "schedule": {"rounds": self.schedule.rounds, "timeout": self.schedule.timeout},
            "runs": runs,
        }
        write_atomically(Path(path), json.dumps(plan | {"variables": self.site.variables}))

    def tabulate(self) -> None:
        unavailable = {
            run.placement: reasons[run.contender.id]
            for name, shard in self.shards.items()
            if (reasons := json.loads(self.ledger.receipt(name).read_bytes())["unavailable"])
            for run in shard.runs
            if run.contender.id in reasons
        }
        store = self.ledger.store()
        asked = (self._config.entries, self._config.axes, self.site.automatic, self.cores())
        matrix = expand(*asked) if self.site.on_cluster else self.matrix
        results, ceilings = (
            Results.collect(each, store, self.schedule.rounds, unavailable)
            for each in (matrix, ceiling_matrix(matrix, self._config.ceilings))
        )
        usage = usage_rows(uses_of(*asked))
        replace(results, ceilings=ceilings.rows, usage=usage).write(self.folder)
        (self.folder / "advice.csv").unlink(missing_ok=True)  # it was of an earlier table
        self.ledger.close()

    def advise(self) -> None:
        write_advice(self.to_advise, self.folder / "advice.csv")

    def report(self) -> None:
        from layermark.report.build import build_report  # slow to import, and a rerun needs none

        with locks.host(alone=False, on_wait=lambda: print("report: waiting for a measurement")):
            results = Results.read(self.folder)
            comparison = self.baseline.compared(results) if self.baseline else None
            write_comparison(comparison, self.folder)
            build_report(ResultSet({self.folder.name: results}), self.folder, comparison)

    def caption(self, figure: str) -> str:
        """As reStructuredText, for `snakemake --report`."""
        text = (self.folder / "figures" / f"{figure}.txt").read_text(encoding="utf-8")
        return re.sub(r"([^\w\s]|_)", r"\\\1", text)

    def has_failures(self) -> bool:
        return bool(self.unavailable or Results.read(self.folder).failures)


@contextmanager
def ending_plainly() -> Iterator[None]:
    """Around the workflow's work outside its jobs. Snakemake would show a traceback."""
    with ending_on_bad_input():
        try:
            yield
        except OSError as error:
            raise BadInput(file_trouble(error)) from None
        except KeyboardInterrupt:
            sys.exit(130)


def load_study(
    files: Sequence[Path], overrides: Mapping[str, Any], results: Path, **where: bool
) -> Study:
    gc.disable()  # a matrix is many objects, and they all stay
    try:
        with ending_plainly():
            config = load_config(files, overrides, DEFAULT_CONFIG)
            return Study(config, Site(config, **where), results)
    finally:
        gc.freeze()
        gc.enable()
