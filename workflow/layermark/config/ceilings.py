"""A device's own ceilings, for a roofline: a large matrix product in each precision, and a copy."""

from layermark.backends import backend_type
from layermark.config.matrix import Matrix
from layermark.core.axes import Layout, Mode
from layermark.core.case import Case, Options, Run
from layermark.layers import parse_layer
from layermark.workloads.source_layer import SourceLayer

# The side of the product, and the MiB of the copy: many times any cache of that kind of device.
_ON_CARD, _ON_CPU = (8192, 1024), (2048, 256)


def ceiling_matrix(matrix: Matrix, wanted: bool | None) -> Matrix:
    """For each backend, device and thread count of `matrix`. By default, for no baseline."""
    ceilings: Matrix = {}
    uses = ((*run.placement, run.options.threads, run.case.precision) for run in matrix)
    for backend, device, threads, precision in dict.fromkeys(uses):
        if backend_type(backend).is_tuned if wanted is None else wanted:
            side, mib = _ON_CPU if device == "cpu" else _ON_CARD
            product = parse_layer(f"fully_connected n={side} c={side} num_output={side}")
            copy = parse_layer(f"bypass n={mib} c={2**20 // 4}")
            for name, case in (
                ("matrix product", Case(product, Mode.INFERENCE, precision, Layout.ANY)),
                ("copy", Case(copy, Mode.INFERENCE)),
            ):
                ceilings[Run(case, backend, Options(device, "hot", threads))] = [
                    SourceLayer(name, case.layer)
                ]
    return ceilings
