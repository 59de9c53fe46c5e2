"""A kernel's file as a backend in the test's own process."""

import textwrap
from functools import partial
from pathlib import Path

from layermark.backends import backend_type
from layermark.config.axes import PARSERS
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.result import Conditions
from layermark.layers import parse_layer
from layermark.measure.round import measure_with
from layermark.measure.timer import Timing

HEADER = "import numpy as np\n"


def load(text, kind="cpu"):
    """`text` is a contender, such as mine.py:softmax."""
    return backend_type("function")(PARSERS["backends"](str(text)), kind)


def written(folder, source, name="kernel"):
    """The contender for a new file with this source."""
    path = Path(folder) / "mine.py"
    path.write_text(HEADER + textwrap.dedent(source))
    return f"{path}:{name}"


def _timer(device, sampler, calls):
    """A fixed number of calls, so that no test depends on the machine's speed."""
    times = tuple(sample.microseconds for sample in sampler.take(calls))
    return Timing(times, sampler.flags, Conditions())


def trial(backend, layer, mode="forward", precision="f32", layout="nchw", earlier=None, calls=40):
    layer = parse_layer(layer) if isinstance(layer, str) else layer
    case = Case(layer, Mode(mode), Precision(precision), Layout(layout))
    device = backend.device
    run = Run(case, PARSERS["backends"]("numpy"), Options(device.kind, device.default_cache))
    return measure_with(partial(_timer, calls=calls), backend, run, earlier)
