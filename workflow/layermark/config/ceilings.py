"""A device's own ceilings, for a roofline: a large matrix product in each precision, and copies."""

from layermark.backends import backend_type
from layermark.config.matrix import Matrix
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.layers import parse_layer
from layermark.workloads.source_layer import SourceLayer

# The side of the product, and the MiB of the copy: many times any cache of that kind of device.
_ON_CARD, _ON_CPU = (8192, 1024), (2048, 256)
# The bytes that the small copies move. A cluster's run is planned before its caches are known, so
# the sizes are fixed, and the analysis works out which cache each one fitted in.
_CACHED_BYTES = {"256 KiB": 1 << 18} | {f"{mib} MiB": mib << 20 for mib in (1, 4, 16, 64)}
MEMORY_COPY = "copy"


def ceiling_matrix(matrix: Matrix, wanted: bool | None) -> Matrix:
    """For each contender, device and thread count of `matrix`. By default, for no baseline."""
    hot_bytes: dict[tuple[Contender, str, int | None, Precision], int] = {}  # the largest
    for run in matrix:
        use = (*run.placement, run.options.threads, run.case.precision)
        size = run.case.least_bytes if run.options.cache == "hot" else 0
        hot_bytes[use] = max(hot_bytes.get(use, 0), size)
    return {
        Run(case, contender, Options(device, "hot", threads)): [SourceLayer(name, case.layer)]
        for (contender, device, threads, precision), largest in hot_bytes.items()
        if (backend_type(contender.backend).is_tuned if wanted is None else wanted)
        for name, case in _cases(device, precision, largest).items()
    }


def _cases(device: str, precision: Precision, hot_bytes: int) -> dict[str, Case]:
    side, mib = _ON_CPU if device == "cpu" else _ON_CARD
    product = parse_layer(f"fully_connected n={side} c={side} num_output={side}")
    cases = {
        "matrix product": Case(product, Mode.INFERENCE, precision, Layout.ANY),
        MEMORY_COPY: Case(parse_layer(f"bypass n={mib} c={2**20 // 4}"), Mode.INFERENCE),
    }
    for name, size in _CACHED_BYTES.items():
        if size <= 2 * hot_bytes:  # a larger one would measure a cache that no run needs
            copy = parse_layer(f"bypass n={size // 8 // 1024} c=1024")
            cases[f"copy within {name}"] = Case(copy, Mode.INFERENCE)
    return cases
