"""The conformance suite: every layer's examples, in every mode, precision and layout."""

import time
import zlib
from collections.abc import Callable, Sequence
from itertools import product

from layermark.analysis.folder import Results
from layermark.config.matrix import Entry, Matrix, expand
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.layer import Layer
from layermark.core.schedule import Schedule
from layermark.layers import examples, network_examples
from layermark.pipeline.direct import measure_now
from layermark.workloads.source_layer import SourceLayer

# For each minute that is allowed. With one hung case after the deadline, the suite ends in time.
_SECONDS = 46
_CASE_SECONDS = 9


def combinations(layer: Layer, every: bool = False) -> list[tuple[Precision, Layout]]:
    """f32 in each layout, and each other precision in one that differs from example to example."""
    layouts, turn = list(Layout), zlib.crc32(str(layer).encode())
    return [
        (precision, layout)
        for (shift, precision), layout in product(enumerate(layer.precisions), layouts)
        if every or precision is Precision.F32 or layout is layouts[(turn + shift) % len(layouts)]
    ]


def conformance_matrix(backend: str, every: bool = False, device: str | None = None) -> Matrix:
    entries = [
        Entry([SourceLayer(layer.kind, layer)], {"precisions": (precision,), "layouts": (layout,)})
        for layer in (*examples(), *network_examples())
        for precision, layout in combinations(layer, every)
    ]
    axes = {"modes": tuple(Mode), "device": (device,)}
    return expand(entries, axes, automatic=lambda _: backend)


def check_conformance(
    backends: Sequence[str], tell: Callable[[str], None], minutes: int = 5, every: bool = False
) -> Results:
    """Each backend has an even share of the time that is left. Cases not reached have no row."""
    end, parts = time.monotonic() + minutes * _SECONDS, []
    for position, backend in enumerate(backends):
        deadline = time.monotonic() + (end - time.monotonic()) / (len(backends) - position)
        schedule = Schedule(
            rounds=1, timeout=minutes * _CASE_SECONDS, timed=False, deadline=deadline
        )
        matrix = conformance_matrix(backend, every)
        parts.append(measure_now(matrix, schedule, tell))
        if missed := len(matrix) - len(parts[-1].rows):
            tell(f"{backend}: {missed} of {len(matrix)} cases were not reached in time")
    rows = [row for part in parts for row in part.rows]
    return Results(rows, [stack for part in parts for stack in part.stacks])
