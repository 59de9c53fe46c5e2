"""One round of a whole model, and the files in which a worker leaves its outputs and profile."""

import json
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from layermark.backends._shared.torch_timing import Synchronised
from layermark.backends.base import Backend
from layermark.core.case import Run
from layermark.core.result import Result, Status
from layermark.core.tensors import Array
from layermark.devices.base import Budget, Sample, do_nothing
from layermark.devices.host import page_faults
from layermark.layers._model import WholeModel
from layermark.measure.timer import Timer
from layermark.runtimes.recipe import (
    WHOLE_CALL,
    ModelInput,
    Profile,
    ProfileEntry,
    Recipe,
    RunningModel,
    preparing,
)

PROFILED = ("profile", "true")  # the option of a contender whose rounds end with a profile
_PROFILED_US, _MOST_PROFILED = 500_000, 5
_SAMPLED_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.3, 0.8, 2.0
_LEAST_FAULT_US, _TELLING_SHARE = 1, 0.03


@dataclass
class _PerExample(Synchronised):
    """On the host's clock even for a card, since a model's user waits for Python too."""

    examples: int = 1
    page_faults: float = 0  # in each of the last calls

    def take(self, count: int) -> list[Sample]:
        before, samples = page_faults(), super().take(count)
        if samples:
            self.page_faults = (page_faults() - before) / count
        return [Sample(each.microseconds / self.examples) for each in samples]


def measure_model(backend: Backend, run: Run, earlier: Result | None, timer: Timer) -> Result:
    recipe, device = Recipe.from_options(run.contender.options), backend.device
    started = time.monotonic()
    with preparing():
        running = backend.layer_module(run.case).Running
        model: RunningModel = running(run.case.layer, recipe, run, device)
    sampler = _PerExample(model.run, do_nothing, model.synchronise, recipe.examples)
    # The longer a model takes to load, the fewer rounds there are, and the better each must be.
    seconds = min(max(_SAMPLED_SHARE * (time.monotonic() - started), _LEAST_SECONDS), _MOST_SECONDS)
    sampler.budget = Budget(warm_up=0.2, least_sampling=seconds, most_sampling=seconds)
    timing = timer(device, sampler)
    if not earlier:
        np.savez(_file(run, "npz"), *(each for each in model.outputs if each.dtype.kind in "biufc"))
    if PROFILED in run.contender.options:
        calls = min(1 + int(_PROFILED_US / min(timing.samples_us)), _MOST_PROFILED)
        with preparing():
            profiles = [list(each.items()) for each in model.profiles(calls)]
        with _file(run, "jsonl").open("a") as file:
            print(
                json.dumps([model.inputs, model.has_tf32, sampler.page_faults, profiles]), file=file
            )
    return Result(
        Status.OK, rounds=(timing.samples_us,), flags=timing.flags, conditions=(timing.conditions,)
    )


def _file(run: Run, extension: str) -> Path:
    assert isinstance(run.case.layer, WholeModel)
    return Path(run.case.layer.folder) / f"{run.id}.{extension}"


def outputs_of(run: Run) -> list[Array]:
    """Those of a run that has a time."""
    with np.load(_file(run, "npz"), allow_pickle=False) as file:
        return list(file.values())


class Observation(NamedTuple):
    inputs: list[ModelInput]
    has_tf32: bool
    profile: Profile  # each operator's median over all calls and rounds
    idle_share: float  # of a profiled call, outside any operator; the profiler adds to it
    page_faults: float  # in a call

    def churns_memory(self, whole_us: float) -> bool:
        """Whether malloc gives so much back to Linux in each call that taking it again shows."""
        return self.page_faults * _LEAST_FAULT_US > _TELLING_SHARE * whole_us


def observation_of(run: Run) -> Observation:
    """That of a run that has a time, and whose contender is `PROFILED`."""
    times: dict[ProfileEntry, list[float]] = defaultdict(list)
    idle_shares, faults = [], []
    for line in _file(run, "jsonl").read_text().splitlines():
        inputs, has_tf32, in_a_call, calls = json.loads(line)
        faults.append(in_a_call)
        for entries in calls:
            call = {ProfileEntry(name, tuple(map(tuple, nodes))): t for (name, nodes), t in entries}
            whole_us = call.pop(WHOLE_CALL)
            idle_shares.append(max(0, 1 - sum(call.values()) / whole_us))
            for entry, microseconds in call.items():
                times[entry].append(microseconds)
    profile = {entry: statistics.median(own) for entry, own in times.items()}
    named = [ModelInput(*each) for each in inputs]
    return Observation(named, has_tf32, profile, *map(statistics.median, (idle_shares, faults)))
