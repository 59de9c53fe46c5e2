"""Which runs take turns with each other: those that differ only in their contender."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from layermark.core.axes import Precision
from layermark.core.case import Run
from layermark.core.values import digest


def overridden_axes(runs: Iterable[Run]) -> set[str]:
    """The axes that a contender sets for itself, as `layout` in "onednn layout=nhwc"."""
    keys = {key for contender in {run.contender for run in runs} for key, _ in contender.options}
    return keys | {"group_size"} if "weights" in keys else keys  # each format has its own default


def work_of(run: Run, overridden: Collection[str]) -> str:
    """A hexadecimal digest of the run's case, less whatever contenders set for themselves."""
    case = run.case
    if not overridden:
        return case.id.rpartition("-")[2]
    layer = (
        replace(case, precision=Precision.F32).layer if "precision" in overridden else case.layer
    )
    keys = layer.settings() | {"precision": case.precision, "layout": case.layout}
    kept = (f"{key}={keys[key]}" for key in keys if key.rpartition(".")[2] not in overridden)
    return digest(layer.kind, case.mode, *kept)


def heats(runs: Collection[Run], baselines: Mapping[Run, Run] | None = None) -> list[list[Run]]:
    """The runs in groups that take turns. A run that has no rival is a group of its own.

    One that has a baseline joins that run's group, even though its case is another.
    """
    overridden = overridden_axes(runs)
    groups: dict[tuple[object, ...], list[Run]] = {}
    for run in runs:
        like = baselines.get(run, run) if baselines else run
        options = (value for key, value in vars(like.options).items() if key not in overridden)
        work = work_of(like, overridden)
        groups.setdefault((work, like.options.device, *options), []).append(run)
    return [
        heat
        for group in groups.values()
        for heat in ([group] if len({run.contender for run in group}) > 1 else [[r] for r in group])
    ]
