"""One file for each run, under `cases/` in a results folder. Snakemake does not know of them.

A file counts only while it carries the current tokens. Renewing a token therefore asks for new
measurements without deleting the old ones, and a killed run resumes where it stopped.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from layermark.core.case import Placement, Run
from layermark.core.errors import BadInput, Place
from layermark.core.result import Result, Status
from layermark.measure.records import (
    Record,
    from_result,
    from_run,
    to_result,
    write_atomically,
    write_once,
)
from layermark.measure.stack import identity, software

FORMAT = 4


def read_versioned(path: Path) -> Record:
    try:
        record: Record = json.loads(path.read_text())
        version = record["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"is not a readable Layermark record: {error}", Place(str(path))) from None
    if version not in range(1, FORMAT + 1):
        raise BadInput(f"has format {version}, which needs a newer Layermark", Place(str(path)))
    return record


@dataclass(frozen=True)
class Store:
    folder: Path
    token: str = ""  # renewed to measure everything again
    retry_token: str = ""  # renewed to measure the failures again

    def _path(self, run: Run) -> Path:
        return self.folder / "cases" / run.backend / f"{run.id}.json"

    def _current(self, run: Run) -> Record:
        record = read_versioned(self._path(run)) if self._path(run).exists() else {}
        return record if record.get("token") == self.token else {}

    def load(self, run: Run) -> Result | None:
        if "result" not in (record := self._current(run)):
            return None
        result = to_result(record["result"])
        is_final = result.status in (Status.OK, Status.UNSUPPORTED)
        return result if is_final or record["retry_token"] == self.retry_token else None

    def variants(self, run: Run) -> dict[Run, str]:
        """What stands for `run`, by implementation: each of `algorithm: all`, once it is listed."""
        listed = self._current(run).get("implementations") if run.options.algorithm == "all" else ()
        return {run.running(name): name for name in listed} if listed else {run: ""}

    def save(self, run: Run, answer: Result | list[str]) -> None:
        record: Record = {"format": FORMAT, "run": from_run(run)}
        record |= {"token": self.token, "retry_token": self.retry_token}
        record |= (
            {"result": from_result(answer)}
            if isinstance(answer, Result)
            else {"implementations": answer}
        )
        write_atomically(self._path(run), json.dumps(record, allow_nan=False))

    def stacks(self) -> dict[Placement, Record]:
        """What each backend and device that has stored a result was, at the time."""
        records = map(read_versioned, sorted(self.folder.glob("stacks/*.json")))
        return {(record["backend"], record["device"]): record["stack"] for record in records}

    def check(self, backend: str, device: str, stack: Record) -> None:
        """Refuse to put numbers from `stack` beside those of another device or library version."""
        for (stored_backend, stored_device), stored in self.stacks().items():
            if stored_backend == backend:
                compared = identity if stored_device == device else software
                self._refuse_changes(backend, compared(stored), compared(stack))
            elif stored_device == device:
                self._refuse_changes(stored_backend, _hardware(stored), _hardware(stack))

    def claim(self, backend: str, device: str, stack: Record) -> None:
        """Of first jobs that race on unlike nodes one wins, and the others leave no trace."""
        self.check(backend, device, stack)
        name = device.replace(":", "")
        record = {"format": FORMAT, "backend": backend, "device": device, "stack": stack}
        for file, compared in ((f"{name}.claim", _hardware), (f"{backend}.{name}.json", identity)):
            if not (path := self.folder / "stacks" / file).exists():
                write_once(path, json.dumps(record, indent=1))
            first = read_versioned(path)  # by name: a network file system's listing can be stale
            self._refuse_changes(first["backend"], compared(first["stack"]), compared(stack))
        self.check(backend, device, stack)

    def _refuse_changes(self, backend: str, old: Record, new: Record) -> None:
        if changes := [
            f"{key} was {old.get(key, 'unset')} and is {new.get(key, 'unset')}"
            for key in old | new
            if old.get(key) != new.get(key)
        ]:
            raise BadInput(
                f"{self.folder} holds {backend} results from another device or library: "
                f"{'; '.join(changes)}. Nothing was measured or deleted. To measure this one, "
                "give it a label of its own, such as --config label=second"
            )


def _hardware(stack: Record) -> Record:
    return {key: value for key, value in identity(stack).items() if key not in software(stack)}
