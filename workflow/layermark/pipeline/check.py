"""Searching for the smallest case on which a kernel fails."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple

from layermark.config.axes import SPELLINGS, parse_axis
from layermark.config.matrix import Entry, expand
from layermark.core.axes import Mode
from layermark.core.case import Run
from layermark.core.errors import BadInput, Place, Unavailable, reported_at
from layermark.core.layer import Layer
from layermark.core.result import Result
from layermark.layers import split_layer
from layermark.measure.process import Worker
from layermark.measure.protocol import Task
from layermark.measure.supervisor import take_device
from layermark.pipeline.shapes import Keys, Shapes
from layermark.workloads.source_layer import SourceLayer


class Finding(NamedTuple):
    results: Mapping[Run, Result]  # of every case that was tried
    smallest: Run | None  # of those that failed


def find_failure(
    text: str,
    flags: Mapping[str, Sequence[str]],
    seed: int,
    random_count: int,
    timeout: float,
    tell: Callable[[str], None],
) -> Finding:
    """`text` is a layer or a layer type. `flags` has the kernel as `backend`, and other axes."""
    axes = {
        SPELLINGS[flag]: parse_axis(SPELLINGS[flag], ((t, Place(f"--{flag}")) for t in texts))
        for flag, texts in flags.items()
        if texts and flag != "backend"
    }
    axes["backends"] = parse_axis("backends", ((t, Place("KERNEL")) for t in flags["backend"]))
    if not (contender := axes["backends"][0]).kernel:
        raise BadInput(
            "check takes a kernel such as mine.py:softmax; `doctor --full` checks backends"
        )

    def runs_of(layer: Layer) -> list[Run]:
        entry = Entry([SourceLayer(layer.kind, layer)], axes)
        runs = expand([entry], {"modes": tuple(Mode)}, automatic=lambda _: contender.backend)
        return [run for run in runs if run.case.layer.kind == layer.kind]

    with reported_at(Place("LAYER")):
        kind, typed = split_layer(text)
        example = kind.from_keys(typed or split_layer(f"{kind.kind} {kind.examples[0]}")[1])
    if len({run.options for run in runs_of(example)}) > 1:
        raise BadInput("check takes one device and one number of threads")
    first = runs_of(example)[0]
    with ExitStack() as cleanup:
        search = _Search(first, runs_of, timeout, cleanup)
        try:
            stack = search.worker(first.options.device).stack()
        except Unavailable as error:
            raise BadInput(f"{contender.name} cannot run here: {error}") from None
        search.card = cleanup.enter_context(take_device(first.placement, stack, tell))
        names = stack["parameters"]
        shapes = Shapes.around(text, lambda name: name in names or "**" in names)
        failure = search.first_failure(shapes, shapes.candidates(seed, random_count))
        while failure and (
            simpler := search.first_failure(shapes, shapes.simpler(failure[0]), failure[1])
        ):
            failure = simpler
        return Finding(search.results, failure[1] if failure else None)


@dataclass
class _Search:
    """One worker verifies case after case, and is replaced after each failure."""

    first: Run
    runs_of: Callable[[Layer], list[Run]]
    timeout: float
    cleanup: ExitStack
    card: str = ""
    results: dict[Run, Result] = field(default_factory=dict)
    _worker: Worker | None = None

    def worker(self, device: str) -> Worker:
        if not self._worker or self._worker.device != device:
            started = Worker(self.first.contender, device, self.first.options.threads)
            self._worker = self.cleanup.enter_context(closing(started))
        return self._worker

    def first_failure(
        self, shapes: Shapes, candidates: Iterable[Keys], like: Run | None = None
    ) -> tuple[Keys, Run] | None:
        """`like` keeps the search to the pass, precision and layout of an earlier failure."""
        for keys in candidates:
            try:
                runs = self.runs_of(layer) if (layer := shapes.layer(keys)) else []
            except BadInput:  # with these options, the layer lacks the mode that was asked for
                continue
            for run in runs:
                if (not like or _axes(run) == _axes(like)) and self._result(run).status.is_failure:
                    return keys, run
        return None

    def _result(self, run: Run) -> Result:
        if run not in self.results:
            worker = self.worker(self.card)
            result = worker.begin(Task(run, timing="once"), self.timeout)
            assert isinstance(result, Result)
            self.results[run] = result
            if result.status.is_failure:  # it may have written past the end of a buffer
                worker.close()
                self._worker = None
        return self.results[run]


def _axes(run: Run) -> tuple[str, ...]:
    return run.case.mode, run.case.precision, run.case.layout
