"""What a finished job leaves, so that a later run can trust its cases without reading them."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from layermark.core.case import Placement, Run
from layermark.core.values import digest
from layermark.store.cases import Store
from layermark.store.records import DAMAGE, Record, write_atomically


def write_receipt(
    path: Path, store: Store, runs: Sequence[Run], unavailable: Mapping[Placement, str]
) -> None:
    receipt = {
        "unavailable": {contender.id: reason for (contender, _), reason in unavailable.items()},
        "contenders": list(dict.fromkeys(run.contender.id for run in runs)),
        "runs": {each.id: each.backend for run in runs for each in (run, *store.variants(run))},
    }
    write_atomically(path, json.dumps(receipt | {"seal": _seal(path, store, receipt)}))


def is_valid(path: Path, store: Store) -> bool:
    """Whether the tokens, the stored cases and the receipt itself are as the job left them."""
    with suppress(OSError, *DAMAGE):
        receipt = json.loads(path.read_bytes())
        return bool(receipt["seal"] == _seal(path, store, receipt))
    return False


def _seal(path: Path, store: Store, receipt: Record) -> str:
    files = [store.signature(backend, run_id) for run_id, backend in receipt["runs"].items()]
    tokens = store.token, store.retry_token
    outcome = [receipt["unavailable"].get(c) or store.has_stack(c) for c in receipt["contenders"]]
    return digest(path.name, outcome, *tokens, files, length=16)
