"""The conformance suite: every layer's examples, in every mode, precision and layout."""

import time
from collections.abc import Callable, Sequence

from layermark.analysis.folder import Results
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.regimen import Regimen
from layermark.layers import examples, network_examples
from layermark.pipeline.direct import measure_now
from layermark.workloads.item import Item
from layermark.workloads.matrix import Entry, Matrix, expand

# For each minute that is allowed. With one hung case after the deadline, the suite ends in time.
_SECONDS = 46
_CASE_SECONDS = 9


def conformance_matrix(backend: str) -> Matrix:
    axes = {"modes": tuple(Mode), "precisions": tuple(Precision), "layouts": tuple(Layout)}
    items = [Item(layer.kind, layer) for layer in (*examples(), *network_examples())]
    return expand([Entry(items)], axes, automatic=lambda _: backend)


def check_conformance(
    backends: Sequence[str], tell: Callable[[str], None], minutes: int = 5
) -> Results:
    """Each backend has an even share of the time that is left. Cases not reached have no row."""
    end, parts = time.monotonic() + minutes * _SECONDS, []
    for position, backend in enumerate(backends):
        deadline = time.monotonic() + (end - time.monotonic()) / (len(backends) - position)
        regimen = Regimen(rounds=1, timeout=minutes * _CASE_SECONDS, timed=False, deadline=deadline)
        matrix = conformance_matrix(backend)
        parts.append(measure_now(matrix, regimen, tell))
        if missed := len(matrix) - len(parts[-1].rows):
            tell(f"{backend}: {missed} of {len(matrix)} cases were not reached in time")
    rows = [row for part in parts for row in part.rows]
    return Results(rows, [stack for part in parts for stack in part.stacks])
