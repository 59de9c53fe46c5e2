"""Measuring one round in the test's own process."""

from itertools import product

from layermark.backends.host import usable_cores
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.result import Status
from layermark.layers import parse_layer
from layermark.measure.round import measure_round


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
    run = Run(case, type(backend).__name__.lower(), options)
    return measure_round(backend, run, earlier, timed=timed)


def assert_conforms(backend, layer, refusal, precisions=tuple(Precision), layouts=tuple(Layout)):
    """Every mode, precision and layout is `ok`, or `unsupported` for the reason expected."""
    surprises = []
    for mode, precision, layout in product(layer.modes, precisions, layouts):
        result = measure(backend, layer, mode, precision, layout)
        words = refusal(layer, mode, precision)
        expected = Status.UNSUPPORTED if words else Status.OK
        if result.status is not expected or (words or "") not in result.reason:
            surprises.append(f"{mode} {precision} {layout} is {result.status}: {result.reason}")
    assert not surprises, "\n".join(surprises)
