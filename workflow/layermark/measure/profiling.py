"""Takes a device, and makes one marked call of each run for the profiler that started us."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType

from layermark.core.case import Run
from layermark.core.errors import BadInput, Unavailable
from layermark.core.result import Result, Status
from layermark.measure.process import Worker
from layermark.measure.supervisor import take_device
from layermark.store.cases import Store
from layermark.store.records import Record, to_result, to_run

_ENDING_SECONDS = 60  # for a worker to hand the profiler its data


def profile_runs(
    runs: Mapping[Run, Result | None],
    timeout: float,
    tell: Callable[[str], None],
    store: Store | None = None,
    variables: Mapping[str, str] = MappingProxyType({}),
) -> Iterator[tuple[Run, Result]]:
    """`runs` share a contender, a device and threads. A result pins its run's implementation.

    Raises `Unavailable`, or `BadInput` if `store` was measured on another stack.
    """
    first = next(iter(runs))
    scout = Worker(*first.placement, None, variables)
    stack = scout.stack()
    scout.finish(_ENDING_SECONDS)
    if store:
        store.check(*first.placement, stack)
    with take_device(first.placement, stack, tell) as card:
        worker = None
        try:
            for run, earlier in runs.items():
                worker = worker or Worker(first.contender, card, first.options.threads, variables)
                result = worker.profile(run, earlier, timeout)
                if result.status is not Status.OK:  # it is dead, or its state is not to be trusted
                    worker.finish(0 if result.status is Status.TIMEOUT else _ENDING_SECONDS)
                    worker = None
                yield run, result
        finally:
            if worker:
                worker.finish(_ENDING_SECONDS)


def main(plan_file: str, cache: str, outcome_file: str) -> None:
    """What Nsight Compute runs for the workflow: a plan's runs in one state of the cache."""
    plan = json.loads(Path(plan_file).read_text())
    timed = {to_run(task["run"]): to_result(task["timed"]) for task in plan["tasks"]}
    runs = {run: result for run, result in timed.items() if run.options.cache == cache}
    tell, store = partial(print, file=sys.stderr), Store(Path(plan["folder"]))
    outcome: Record = {"failures": {}, "refusal": None}
    for contender in dict.fromkeys(run.contender for run in runs):
        own = {run: result for run, result in runs.items() if run.contender == contender}
        try:
            for run, result in profile_runs(own, plan["timeout"], tell, store):
                if result.status is not Status.OK:
                    failure = f"{result.status} under the profiler: {result.reason}"
                    outcome["failures"][run.id] = failure
        except Unavailable as error:
            outcome["refusal"] = f"{contender.name} is unavailable: {error}"
        except BadInput as error:
            outcome["refusal"] = str(error)
    Path(outcome_file).write_text(json.dumps(outcome))
