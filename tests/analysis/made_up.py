"""Rows whose rounds a test chooses."""

from dataclasses import replace

from layermark.analysis.table import make_row
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.core.result import Result, Status
from layermark.layers import parse_layer
from layermark.workloads.source_layer import SourceLayer

JITTER = (0.99, 0.995, 1.0, 1.005, 1.01)


def row(time, layer="softmax n=1 c=10", backend="onednn", precision="f32", **options):
    """`time` is a median in microseconds, the rounds' medians or their samples, or a status."""
    case = Case(parse_layer(layer), Mode.FORWARD, Precision(precision))
    run = Run(case, Contender(backend), replace(Options("cpu", "hot", 2), **options))
    if isinstance(time, str):
        result = Result(Status(time), "made up")
    else:
        rounds = time if isinstance(time, list) else [time * factor for factor in JITTER]
        samples = (each if isinstance(each, tuple) else (each,) for each in rounds)
        result = Result(Status.OK, rounds=tuple(samples), implementation="k")
    return make_row(run, [SourceLayer(case.layer.kind, case.layer)], result, "a CPU")
