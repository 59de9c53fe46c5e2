"""What a finished job leaves, so that a later run can trust its cases without reading them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from layermark.core.case import Run, digest
from layermark.store.cases import Store
from layermark.store.records import DAMAGE, Record, write_atomically


def write_receipt(path: Path, store: Store, runs: Sequence[Run], unavailable: str | None) -> None:
    ids = dict.fromkeys(each.id for run in runs for each in (run, *store.variants(run)))
    receipt = {"unavailable": unavailable, "backend": runs[0].backend, "runs": list(ids)}
    write_atomically(path, json.dumps(receipt | {"seal": _seal(path, store, receipt)}))


def is_valid(path: Path, store: Store) -> bool:
    """Whether the tokens, the stored cases and the receipt itself are as the job left them."""
    with suppress(OSError, *DAMAGE):
        receipt = json.loads(path.read_bytes())
        return bool(receipt["seal"] == _seal(path, store, receipt))
    return False


def _seal(path: Path, store: Store, receipt: Record) -> str:
    files = [store.signature(receipt["backend"], each) for each in receipt["runs"]]
    tokens = store.token, store.retry_token
    outcome = receipt["unavailable"] or store.has_stack(receipt["backend"])
    return digest(path.name, outcome, *tokens, files, length=16)
