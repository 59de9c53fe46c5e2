"""A model's layers as it runs them, and the backend and the device on which they are timed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from layermark.config.matrix import Entry, uses_of
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Unavailable, warn
from layermark.devices.host import KEPT_HEAP
from layermark.measure.process import probe
from layermark.measure.selection import automatic_backend, gpu_backend
from layermark.pipeline.advise.effects import Step
from layermark.pipeline.fetch import fetch_versions, release_variables
from layermark.pipeline.whole import check_batch_is_open, runtime_of

AXES = {
    "backends": "backend",
    "device": "device",
    "threads": "threads",
    "batch_sizes": "batch-size",
}


@dataclass(frozen=True)
class Layers:
    steps: Sequence[Step]
    contender: Contender
    options: Options
    batch: int
    is_automatic: bool  # the user has named no backend

    @classmethod
    def in_runtime(cls, entry: Entry) -> Self:
        """On a GPU if the runtime has one. PyTorch's layers are timed with its own kernels."""
        assert entry.model
        check_batch_is_open(entry)
        runtime, axes = runtime_of(entry.model), dict(entry.axes)
        own = (Contender(runtime),)
        if runtime == "torch" and axes.setdefault("backends", own) != own:
            raise BadInput("a PyTorch model runs on PyTorch's kernels, so leave out --backend")
        if not any(axes.get("device", ())):
            axes["device"] = (_best_device(runtime),)
        if runtime != "torch" and axes["device"] == ("cpu",):
            axes["layouts"] = (Layout.ANY,)  # ONNX Runtime chooses its own too
        return cls.on_backend(replace(entry, axes=axes))

    @classmethod
    def on_backend(cls, entry: Entry) -> Self:
        for name, flag in AXES.items():
            if len(entry.axes.get(name, ())) > 1:
                raise BadInput(f"advice starts from one setup, so give --{flag} one value")
        passes: dict[int, list[Case]] = {}
        defaults = {"modes": (Mode.INFERENCE,)}
        uses = list(uses_of([entry], defaults, partial(automatic_backend, probe)))
        for use in uses:
            passes.setdefault(id(use.item), []).append(use.run.case)
        steps = [Step(item, tuple(passes[id(item)])) for item in entry.items]
        traffic = Counter[str]()  # a language model's decoding finds its weights in no cache
        for use in uses:
            traffic[use.run.options.cache] += use.item.count * use.run.case.least_bytes
        run = uses[0].run
        options = Options(run.options.device, traffic.most_common(1)[0][0], run.options.threads)
        return cls(
            steps,
            run.contender,
            options,
            entry.axes.get("batch_sizes", (1,))[0],
            "backends" not in entry.axes,
        )

    @cached_property
    def variables(self) -> dict[str, str]:
        """Fetches the backend's library, as `bench` does.

        Whether a lone layer gets fresh pages in each call depends on the cases before it, and can
        triple its time. With the heap kept, neither side of a ratio does.
        """
        fetch_versions([self.contender])
        return KEPT_HEAP | (release_variables(self.contender.backend) if self.is_automatic else {})

    def with_tf32_convolutions(self) -> list[Step]:
        def in_tf32(case: Case) -> Case:
            holds = case.layer.kind == "convolution" and case.precision is Precision.F32
            return replace(case, precision=Precision.TF32) if holds else case

        return [step._replace(cases=tuple(map(in_tf32, step.cases))) for step in self.steps]


def _best_device(runtime: str) -> str:
    if gpu_backend():
        try:
            probe(Contender(runtime), "gpu")
            return "gpu"
        except Unavailable as error:
            warn(f"there is a GPU, but the CPU will be measured instead: {error}")
    return "cpu"
