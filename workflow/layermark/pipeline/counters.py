"""A study's timed GPU rows, as plans for the profiling jobs, and their answers as counters.csv."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from layermark.analysis.folder import COUNTER_COLUMNS
from layermark.analysis.table import run_columns, to_csv
from layermark.core.case import Run, kind_of
from layermark.core.errors import Place, warn
from layermark.core.result import Result, Status
from layermark.pipeline.study import Study
from layermark.store.cases import Store
from layermark.store.records import DAMAGE, Record, from_result, from_run, write_atomically


def _answer_in(receipt: Path) -> Record:
    try:
        answer = json.loads(receipt.read_bytes())
        return {"rows": dict(answer["rows"]), "refusal": answer["refusal"]}
    except DAMAGE:
        return {"refusal": f"{receipt} was damaged; run again"}


class Counters:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.table = study.folder / "counters.csv"
        self.shards = [name for name, shard in study.shards.items() if shard.device_kind == "gpu"]

    def _timed(self, runs: Iterable[Run], store: Store) -> Iterator[tuple[Run, Run, Result]]:
        """The `ok` GPU rows of results.csv: what was asked, what stands for it, and its result."""
        for run in runs:
            if run in self._study.matrix and kind_of(run.options.device) == "gpu":
                for variant in store.variants(run):
                    result = store.load(variant)
                    is_complete = result and result.is_complete(self._study.schedule.rounds)
                    if result and is_complete and result.status is Status.OK:
                        yield run, variant, result

    def write_plan(self, shard: str, path: str) -> None:
        study = self._study
        timed = self._timed(study.shards[shard].runs, study.ledger.store())
        tasks = [{"run": from_run(run), "timed": from_result(result)} for _, run, result in timed]
        plan = {"folder": str(study.folder), "timeout": study.schedule.timeout, "tasks": tasks}
        Path(path).write_text(json.dumps(plan | {"variables": study.site.variables}))

    def tabulate(self, receipts: Iterable[str]) -> str | None:
        """Writes the table, or returns why there is none."""
        answers = {path: _answer_in(path) for path in map(Path, receipts)}
        refusals = {
            path: answer["refusal"] for path, answer in answers.items() if answer["refusal"]
        }
        for path in refusals:
            path.unlink()  # so that the next run tries again
        if refusals:
            return f"No counters: {'; '.join(dict.fromkeys(refusals.values()))}"
        found = {run: rows for answer in answers.values() for run, rows in answer["rows"].items()}
        store = self._study.ledger.store()
        rows = [
            run_columns(run) | {"implementation": result.implementation} | launch
            for run, variant, result in self._timed(self._study.matrix, store)
            for launch in found[variant.id]
        ]
        if not rows:
            return (
                "No counters: results.csv has no `ok` row from a GPU. Name a GPU backend, such as "
                "cudnn, in `backends`; `layermark doctor` says which ones work here"
            )
        write_atomically(self.table, to_csv(rows, COUNTER_COLUMNS))
        if empty := sum("note" in row for row in rows):
            warn(f"{empty} of its rows have no counters; `note` says why", Place(str(self.table)))
        self._study.report()
        print(f"See {self.table}", file=sys.stderr)
        return None
