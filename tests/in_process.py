"""Measuring one round in the test's own process."""

import os
from itertools import product

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.core.result import Status
from layermark.devices.host import usable_cores
from layermark.layers import parse_layer
from layermark.measure.round import measure_round
from layermark.pipeline.conformance import combinations


def measure(
    backend,
    layer,
    mode="forward",
    precision="f32",
    layout="nchw",
    earlier=None,
    timed=False,
    **options,
):
    layer = parse_layer(layer) if isinstance(layer, str) else layer
    case = Case(layer, Mode(mode), Precision(precision), Layout(layout))
    device = backend.device
    threads = usable_cores() if device.kind == "cpu" else None
    options = Options(device.kind, options.pop("cache", device.default_cache), threads, **options)
    run = Run(case, Contender(type(backend).__name__.lower()), options)
    return measure_round(backend, run, earlier, timed=timed)


def conformance_cases(layer, precisions=tuple(Precision)):
    pairs = combinations(layer, every="LAYERMARK_TEST_EXHAUSTIVE" in os.environ)
    cases = (Case(layer, mode, *pair) for mode, pair in product(layer.modes, pairs))
    return [case for case in cases if case.precision in precisions]


def expected_refusal(refusal, case):
    """`refusal` gives words of the reason why a backend lacks one layer's case, if it does."""
    if case.precision is Precision.INT8 and case.mode.is_backward:
        return "int8 is for inference"
    if case.layer.kind == "network":
        steps = (Case(*step, case.precision, case.layout) for step in case.layer.parts(case.mode))
        return next(filter(None, map(refusal, steps)), None) or refusal(case)
    return refusal(case)


def assert_conforms(backend, layer, refusal, precisions=tuple(Precision)):
    """Every case is `ok`, or `unsupported` for the reason expected."""
    surprises = []
    for case in conformance_cases(layer, precisions):
        axes = case.mode, case.precision, case.layout
        result, words = measure(backend, layer, *axes), expected_refusal(refusal, case)
        expected = Status.UNSUPPORTED if words else Status.OK
        if result.status is not expected or (words or "") not in result.reason:
            surprises.append(f"{' '.join(axes)} is {result.status}: {result.reason}")
    assert not surprises, "\n".join(surprises)
