"""The workflow's measuring job: a plan of runs in, results into the store, and a receipt out."""

import json
import sys
from functools import partial
from pathlib import Path

from layermark.core.errors import BadInput, Unavailable
from layermark.core.regimen import Regimen
from layermark.measure.records import to_run
from layermark.measure.store import Store
from layermark.measure.supervisor import supervise


def open_store(folder: str | Path, token: str | Path, retry_token: str | Path) -> Store:
    return Store(Path(folder), Path(token).read_text(), Path(retry_token).read_text())


def main(plan_file: str, token: str, retry_token: str, receipt: str) -> None:
    plan = json.loads(Path(plan_file).read_text())
    store = open_store(plan["folder"], token, retry_token)
    tell = partial(print, flush=True)  # standard error is the job's log
    unavailable = None
    try:
        supervise(list(map(to_run, plan["runs"])), store, Regimen(**plan["regimen"]), tell)
    except Unavailable as error:
        # Not stored: it says nothing about the cases, and must not replace their results.
        unavailable = str(error)
    except BadInput as error:
        tell(f"error: {error}")
        sys.exit(2)
    Path(receipt).write_text(json.dumps({"unavailable": unavailable}))
