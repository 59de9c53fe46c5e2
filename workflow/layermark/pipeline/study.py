"""A config, cut into jobs. The workflow's rules ask this what to do, and hold no logic."""

import fcntl
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from layermark import __version__
from layermark.analysis.folder import Results
from layermark.analysis.summary import summarise
from layermark.analysis.survey import Survey
from layermark.analysis.usage import usage_rows
from layermark.backends.native import override_variable
from layermark.core.case import Placement, Run, digest
from layermark.core.errors import BadInput, Unavailable, ending_on_bad_input, refuse, warn
from layermark.core.regimen import Regimen
from layermark.core.result import now
from layermark.measure import locks
from layermark.measure.process import probe
from layermark.measure.records import from_run
from layermark.measure.selection import automatic_backend, has_nvidia_gpu
from layermark.measure.shard import open_store
from layermark.measure.store import Store
from layermark.pipeline import BUNDLE, DEFAULT_CONFIG
from layermark.pipeline.baseline import Baseline, write_comparison
from layermark.pipeline.direct import by_placement
from layermark.workloads.ceilings import ceiling_matrix
from layermark.workloads.config import Config, load_config
from layermark.workloads.matrix import expand, uses_of

_SHARD_RUNS = 250


@dataclass(frozen=True)
class Shard:
    placement: Placement
    runs: Sequence[Run]
    peers: int  # how many such jobs this host can run side by side


class Study:
    """Files under `state/` carry a digest of what they stand for, so a change asks for new ones."""

    def __init__(self, config: Config, *, jobs_run_here: bool) -> None:
        """`jobs_run_here` is false on a cluster and under conda: this process cannot probe."""
        os.environ.update({override_variable(k): str(v) for k, v in config.libraries.items()})
        self.folder = Path("results", config.label)
        self.state = self.folder / "state"
        self.regimen = Regimen(config.rounds, config.timeout)
        self.unavailable: dict[Placement, str] = {}
        self._started = now()
        self._probe = cache(probe) if jobs_run_here else None
        automatic = partial(automatic_backend, self._probe) if self._probe else _unprobed_backend
        automatic = cache(automatic)
        self.matrix = expand(config.entries, config.axes, automatic)
        self._uses = partial(uses_of, config.entries, config.axes, automatic)
        self._baseline = config.baseline and Baseline.named(config.baseline, self.folder)
        self.ceilings = ceiling_matrix(self.matrix, config.ceilings)
        self.shards: dict[str, Shard] = {}
        for placement, runs in by_placement(self.matrix | self.ceilings).items():
            self._add_shards(placement, sorted(runs, key=lambda run: run.id))
        uses = [
            (r.id, i.name, i.source, i.count) for r, items in self.matrix.items() for i in items
        ]
        workloads = [(e.workload, e.skipped, len(e.items), e.axes) for e in config.entries]
        shown = (*uses, *workloads, config.axes, self._baseline)
        self._digest = digest(__version__, *self.shards, *shown, length=16)
        self.tabulated = self.state / f"tabulated.{self._digest}"
        self.passed = self.state / f"passed.{self._digest}"

    def _add_shards(self, placement: Placement, runs: Sequence[Run]) -> None:
        backend, device = placement
        peers = 1
        if self._probe:
            try:
                stack = self._probe(backend, device)
                Store(self.folder).check(backend, device, stack)
                peers = len(stack["device"]["twins"]) if device != "cpu" else 1
            except Unavailable as error:
                self.unavailable[placement] = str(error)
        count = max(peers if device == "gpu" else 1, math.ceil(len(runs) / _SHARD_RUNS))
        for index in range(min(count, len(runs))):
            own = runs[index::count]
            state = (self.regimen.rounds, placement in self.unavailable)
            name = f"{backend}.{index}.{digest(*state, *(run.id for run in own), length=16)}"
            self.shards[name] = Shard(placement, own, peers)

    def weight(self, shard: str, cores: int) -> int:
        """The cores to claim, so that Snakemake starts no more jobs than there are devices."""
        return max(1, cores // self.shards[shard].peers)

    def environment(self, shard: str) -> Path:
        return (
            BUNDLE
            / "envs"
            / ("cpu.yaml" if self.shards[shard].placement[1] == "cpu" else "cuda13.yaml")
        )

    def begin(self) -> None:
        """Keep other runs out of this label. Unlike Snakemake's lock, this one dies with us."""
        self.state.mkdir(parents=True, exist_ok=True)
        self._lock = (self.state / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            refuse(BadInput(f"another run is writing to {self.folder}; wait, or use another label"))
        except OSError as error:
            warn(f"{self.folder} cannot be locked ({error.strerror}): start no second run on it")

    def write_plan(self, shard: str, path: str) -> None:
        runs = list(map(from_run, self.shards[shard].runs))
        plan = {"folder": str(self.folder), "regimen": asdict(self.regimen), "runs": runs}
        Path(path).write_text(json.dumps(plan))

    def tabulate(self, token: str, retry_token: str, receipts: Iterable[str]) -> None:
        unavailable = {
            self.shards[Path(receipt).stem].placement: reason
            for receipt in receipts
            if (reason := json.loads(Path(receipt).read_text())["unavailable"])
        }
        store = open_store(self.folder, token, retry_token)
        results, ceilings = (
            Results.collect(matrix, store, self.regimen.rounds, unavailable)
            for matrix in (self.matrix, self.ceilings)
        )
        replace(results, ceilings=ceilings.rows, usage=usage_rows(self._uses())).write(self.folder)
        self._forget_other_matrices()
        self.tabulated.touch()

    def _forget_other_matrices(self) -> None:
        """Or going back to an earlier config would find nothing to do, and keep this table."""
        for path in (*self.state.glob("*/*.json"), *self.state.glob("*ed.*")):
            if path.stem not in self.shards:
                path.unlink()

    def report(self) -> None:
        from layermark.report.build import build_report  # slow to import, and a rerun needs none

        with locks.host(alone=False, on_wait=lambda: print("report: waiting for a measurement")):
            results = Results.read(self.folder)
            comparison = self._baseline.compared(results) if self._baseline else None
            write_comparison(comparison, self.folder)
            build_report(Survey({self.folder.name: results}), self.folder, comparison)

    def caption(self, figure: str) -> str:
        """As reStructuredText, for `snakemake --report`."""
        text = (self.folder / "figures" / f"{figure}.txt").read_text(encoding="utf-8")
        return re.sub(r"([^\w\s]|_)", r"\\\1", text)

    def has_failures(self) -> bool:
        return bool(self.unavailable or Results.read(self.folder).failures)

    def print_summary(self) -> None:
        if not self.tabulated.exists():
            return
        results = Results.read(self.folder)
        fresh = sum(row["measured_at"] >= self._started for row in results.rows)
        kept = sum("" < row["measured_at"] < self._started for row in results.rows)
        absent = [f"{b} is unavailable: {reason}" for (b, _), reason in self.unavailable.items()]
        lines = list(dict.fromkeys([*summarise(results), *absent]))
        if any(row["status"] != "unavailable" for row in results.failures):
            lines.append("To measure only the failed cases again, add: -R retry")
        if self._baseline:
            lines += [
                f"Against {self._baseline.folder}:",
                *self._baseline.compared(results).summary(),
            ]
        lines.append(f"Measured now: {fresh}. Kept from earlier runs: {kept}.")
        lines.append(f"See {self.folder}/report.html, results.csv and figures/")
        print("", *lines, "", sep="\n", file=sys.stderr)


def _unprobed_backend(device_kind: str | None) -> str:
    return "cudnn" if device_kind == "gpu" or (not device_kind and has_nvidia_gpu()) else "onednn"


def load_study(
    files: Sequence[Path], overrides: Mapping[str, Any], *, jobs_run_here: bool
) -> Study:
    with ending_on_bad_input():
        return Study(load_config(files, overrides, DEFAULT_CONFIG), jobs_run_here=jobs_run_here)
