"""One file for each run, under `cases/` in a results folder. Snakemake does not know of them.

A file counts only while it carries the current tokens. Renewing a token therefore asks for new
measurements without deleting the old ones, and a killed run resumes where it stopped. A
damaged file counts as absent.
"""

import json
import math
import os
import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from layermark.core.case import Placement, Run
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, warn
from layermark.core.result import Result, Status
from layermark.core.values import digest
from layermark.store.records import (
    DAMAGE,
    Record,
    from_contender,
    from_result,
    from_run,
    to_contender,
    to_result,
    to_run,
    write_atomically,
    write_once,
)
from layermark.store.stack import identity, software

FORMAT = 5
TOKENS = ("token", "retry_token")

_warn_once = cache(warn)


class _Damaged(BadInput):
    pass


def read_versioned(path: Path) -> Record:
    try:
        record: Record = json.loads(path.read_bytes())
        if type(version := record["format"]) is not int or version < 1:
            raise ValueError("it names no format")
    except (OSError, *DAMAGE) as error:
        # One that may only be out of reach, as without permission, must not be replaced.
        kind = BadInput if isinstance(error, OSError) else _Damaged
        raise kind(f"is not a readable Layermark record: {error}", Place(str(path))) from None
    if version > FORMAT:
        raise BadInput(f"has format {version}, which needs a newer Layermark", Place(str(path)))
    return record


@dataclass(frozen=True)
class Store:
    folder: Path
    token: str = ""  # renewed to measure everything again
    retry_token: str = ""  # renewed to measure the failures again

    def _path(self, backend: str, run_id: str) -> str:
        return f"{self.folder}/cases/{backend}/{run_id}.json"  # a Path takes longer than a stat

    def signature(self, backend: str, run_id: str) -> tuple[int, int] | None:
        """It changes when the file does."""
        try:
            status = os.stat(self._path(backend, run_id))  # noqa: PTH116
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns

    def _answer(self, run: Run) -> Result | list[str] | None:
        if not os.access(path := self._path(run.backend, run.id), os.F_OK):
            return None
        try:
            record = read_versioned(Path(path))
            answer = _checked_answer(record, run)
            is_final = isinstance(answer, list) or answer.status in (Status.OK, Status.UNSUPPORTED)
            is_due = not is_final and record["retry_token"] != self.retry_token
            return None if is_due or record["token"] != self.token else answer
        except (_Damaged, *DAMAGE):
            _warn_once("is damaged, so its case counts as not measured", Place(path))
            return None

    def load(self, run: Run) -> Result | None:
        return answer if isinstance(answer := self._answer(run), Result) else None

    def variants(self, run: Run) -> dict[Run, str]:
        """What stands for `run`, by implementation: each of `algorithm: all`, once it is listed.

        A model's layer that has proved to lack its precision is followed by the next wider one.
        """
        if run.options.algorithm == "all" and isinstance(listed := self._answer(run), list):
            return {run.running(name): name for name in listed}
        result = self.load(run) if run.may_widen else None
        if result and result.status is Status.UNSUPPORTED and (wider := run.case.widened()):
            return {run: ""} | self.variants(replace(run, case=wider))
        return {run: ""}

    def last_token(self, name: str) -> str | None:
        """That under which the last result was stored. It reads them all."""
        last = ("", "")
        for path in self.folder.glob("cases/*/*.json"):
            with suppress(BadInput, *DAMAGE):
                record = read_versioned(path)
                last = max(last, (record["result"]["measured_at"], str(record[name])))
        return last[1] or None

    def save(self, run: Run, answer: Result | list[str]) -> None:
        record: Record = {"format": FORMAT, "run": from_run(run)}
        record |= {"token": self.token, "retry_token": self.retry_token}
        record |= (
            {"result": from_result(answer)}
            if isinstance(answer, Result)
            else {"implementations": answer}
        )
        path = Path(self._path(run.backend, run.id))
        write_atomically(
            path, json.dumps(record | {"checksum": _checksum(record)}, allow_nan=False)
        )

    def stacks(self) -> dict[Placement, Record]:
        """What each contender and device that has stored a result was, at the time."""
        records = map(self._read_stack, sorted(self.folder.glob("stacks/*.json")))
        return {(to_contender(record), record["device"]): record["stack"] for record in records}

    def has_stack(self, contender_id: str) -> bool:
        return any(self.folder.glob(f"stacks/{contender_id}.*.json"))

    def _read_stack(self, path: Path) -> Record:
        """A damaged one is mended from a copy. To guess it could mix two machines' numbers."""
        for position, record in enumerate(self._copies(path)):
            with suppress(*DAMAGE):
                names = _stack_files(to_contender(record), record["device"])
                if path.name in names and identity(record["stack"]):
                    if position:
                        write_atomically(path, json.dumps(record, indent=1))
                    return record
        raise BadInput(
            "is damaged, and no other file records what these results ran on. If that was this "
            "device with these libraries, delete its folder and run again; else use another label",
            Place(str(path)),
        )

    def _copies(self, path: Path) -> Iterator[Record]:
        """The file itself, and then whatever else may say the same."""
        for file in (path, *path.parent.glob("[!.]*")):
            try:
                yield read_versioned(file)
            except _Damaged:
                yield {}
        with suppress(BadInput, *DAMAGE):
            for stack in read_versioned(self.folder / "machine.json")["stacks"]:
                placement = {key: stack.pop(key) for key in ("backend", "settings") if key in stack}
                placement["device"] = stack.pop("asked_device")
                stack.pop("contender", None)
                yield {"format": FORMAT, **placement, "stack": stack}

    def check(self, contender: Contender, device: str, stack: Record) -> None:
        """Refuse to put numbers from `stack` beside those of another device or library version."""
        for (other, stored_device), stored in self.stacks().items():
            if other == contender:
                compared = identity if stored_device == device else software
                self._refuse_changes(contender, compared(stored), compared(stack))
            elif stored_device == device:
                self._refuse_changes(other, _hardware(stored), _hardware(stack))

    def claim(self, contender: Contender, device: str, stack: Record) -> None:
        """Of first jobs that race on unlike nodes one wins, and the others leave no trace."""
        self.check(contender, device, stack)
        record = {"format": FORMAT, **from_contender(contender), "device": device, "stack": stack}
        for file, compared in zip(
            _stack_files(contender, device), (_hardware, identity), strict=True
        ):
            if not (path := self.folder / "stacks" / file).exists():
                write_once(path, json.dumps(record, indent=1))
            first = self._read_stack(path)  # by name: a network file system's listing can be stale
            self._refuse_changes(to_contender(first), compared(first["stack"]), compared(stack))
        self.check(contender, device, stack)

    def _refuse_changes(self, contender: Contender, old: Record, new: Record) -> None:
        if changes := [
            f"{key} was {old.get(key, 'unset')} and is {new.get(key, 'unset')}"
            for key in old | new
            if old.get(key) != new.get(key)
        ]:
            raise BadInput(
                f"{self.folder} holds {contender.name} results from another device or library: "
                f"{'; '.join(changes)}. Nothing was measured or deleted. To measure this one, "
                "give it a label of its own, such as --config label=second"
            )


@dataclass(frozen=True)
class PrivateStore(Store):
    """One that no other process uses, so that it never needs to read back what it wrote."""

    _saved: dict[Run, Result | list[str]] = field(default_factory=dict, init=False)

    def _answer(self, run: Run) -> Result | list[str] | None:
        return self._saved.get(run)

    def save(self, run: Run, answer: Result | list[str]) -> None:
        super().save(run, answer)
        self._saved[run] = answer


def _checksum(record: Record) -> str:
    """Of what was measured, so that an edited or decayed digit does not pass for a time."""
    return digest(json.dumps(record.get("result") or record["implementations"]), length=16)


def _checked_answer(record: Record, run: Run) -> Result | list[str]:
    """Raises one of `DAMAGE` unless the record is this run's, and its values make a row."""
    if (record["format"] >= 5 or "checksum" in record) and record["checksum"] != _checksum(record):
        raise ValueError
    with suppress(BadInput):  # of a layer that does not parse
        if record["run"] == from_run(run) or to_run(record["run"]) == run:
            if "result" in record:
                return _checked_result(to_result(record["result"]))
            if isinstance(names := record["implementations"], list) and "".join(names):
                return names
    raise ValueError


def _checked_result(result: Result) -> Result:
    texts = (result.reason, result.implementation, result.measured_at, *result.flags)
    texts += (result.pairing,)
    numbers = [result.relative_error]
    for each in result.conditions:
        texts += each.throttle_reasons
        numbers += (value for value in vars(each).values() if value is not each.throttle_reasons)
    if not (
        all(isinstance(text, str) for text in (*texts, *result.verified))
        and isinstance(result.workspace_bytes, int | None)
        and isinstance(result.deterministic, bool | None)
        and all(number is None or math.isfinite(number) for number in numbers)
        and all(min(times) >= 0 and math.isfinite(sum(times)) for times in result.rounds)
        and all(map(statistics.median, result.rounds))
    ):
        raise ValueError
    return result


def _stack_files(contender: Contender, device: str) -> tuple[str, str]:
    """The claim on the device, and the contender's own record."""
    name = device.replace(":", "")
    return f"{name}.claim", f"{contender.id}.{name}.json"


def _hardware(stack: Record) -> Record:
    return {key: value for key, value in identity(stack).items() if key not in software(stack)}
