"""Finds the layers, passes and options on which `onednn` takes over 3 times PyTorch's time.

Such a row suggests that our way of calling oneDNN is what makes it slow. Both libraries run on one
thread of this process and take turns. Each counts by its least CPU time, so the machine may be
busy. The kernels are not verified here: the conformance suite does that.

    python -m benchmarks.against_pytorch [WORD]    # only the cases whose name has that word
"""

import ctypes
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import NamedTuple

# OpenMP reads this when it loads, and a newer oneDNN must load its libstdc++ before NumPy does.
os.environ["OMP_NUM_THREADS"] = "1"
ctypes.CDLL(os.environ.get("LAYERMARK_ONEDNN_LIBRARY"))

from benchmarks.markdown import print_table  # noqa: E402
from layermark.backends import backend_type  # noqa: E402
from layermark.backends.base import Backend  # noqa: E402
from layermark.backends.kernel import Request  # noqa: E402
from layermark.core.axes import Layout, Precision  # noqa: E402
from layermark.core.case import Case, Options  # noqa: E402
from layermark.core.errors import Unsupported  # noqa: E402
from layermark.devices.base import Launch  # noqa: E402
from layermark.layers import KINDS, parse_layer  # noqa: E402
from layermark.verify.inputs import make_inputs  # noqa: E402

LAYERS = Path(__file__).parent / "shapes/options.txt"
MOST_SLOWDOWN = 3
_PRECISIONS = (Precision.F32, Precision.BF16, Precision.INT8)
_LEAST_TURNS, _MOST_TURNS = 3, 10
_SLOW_CALL_US = 20_000  # a disturbance cannot explain a call of this length


class Row(NamedTuple):
    case: Case
    implementation: str
    ours_us: float
    pytorch_us: float

    @property
    def slowdown(self) -> float:
        return self.ours_us / self.pytorch_us


def name_of(case: Case) -> str:
    return f"{case.layer} {case.mode} {case.precision} {case.layout}"


def cases() -> Iterator[Case]:
    lines = (line for line in LAYERS.read_text().splitlines() if not line.startswith("#"))
    for layer in map(parse_layer, lines):
        for axes in product(layer.modes, _PRECISIONS, (Layout.NCHW, Layout.NHWC)):
            case = Case(layer, *axes)
            is_image = not layer.is_row_major and layer.input_shape[2:] != layer.unit_image
            if is_image or case.layout is Layout.NCHW:
                yield case


def _cpu_us(run: Launch) -> float:
    started = time.thread_time()
    run()
    return 1e6 * (time.thread_time() - started)


def compare(case: Case, backends: Sequence[Backend]) -> Row | None:
    """None if either library lacks the case."""
    with ExitStack() as cleanup:
        try:
            case.check_defined()
            request = Request(case, Options("cpu", "hot", 1), make_inputs(case), cleanup)
            ours, theirs = (backend.prepare(request) for backend in backends)
        except Unsupported:
            return None
        turns = []
        for turn in range(1, _MOST_TURNS + 1):
            turns.append((_cpu_us(ours.run), _cpu_us(theirs.run)))
            row = Row(case, ours.implementation, *map(min, zip(*turns, strict=True)))
            is_clear = turn >= _LEAST_TURNS and row.slowdown < MOST_SLOWDOWN / 2
            if is_clear or (turn > 1 and row.ours_us > _SLOW_CALL_US):
                break
        return row


def main(word: str = "") -> None:
    backends = [backend_type(name)() for name in ("onednn", "torch")]
    every = list(cases())
    rows = [row for case in every if word in name_of(case) and (row := compare(case, backends))]
    slow = [row for row in rows if row.slowdown > MOST_SLOWDOWN]
    print_table(
        ("Case", "Our µs", "PyTorch's", "Ratio", "Implementation"),
        (
            (name_of(r.case), round(r.ours_us), round(r.pytorch_us), f"{r.slowdown:.1f}", r[1])
            for r in slow
        ),
    )
    version = backends[0].libraries["onednn"].version
    print(f"oneDNN {version}: {len(slow)} of {len(rows)} cases are over {MOST_SLOWDOWN} times.")
    if missing := set(KINDS) - {case.layer.kind for case in every}:
        print(f"{LAYERS.name} has no line for {', '.join(sorted(missing))}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
