"""`bench --profile`: the one run that a command line stands for."""

from dataclasses import asdict

from layermark.config.matrix import Matrix
from layermark.core.case import Run
from layermark.core.errors import BadInput, Place
from layermark.layers._network import Network

_PLACE = Place("--profile")


def only_run(matrix: Matrix) -> Run:
    """A network or a fused layer is one run, though its parts stand beside it in the matrix."""
    parts = {
        part
        for run in matrix
        for part in run.parts
        if isinstance(run.case.layer, Network) or not any(item.count for item in matrix[part])
    }
    runs = [run for run in matrix if run not in parts]
    if any(run.options.algorithm == "all" for run in matrix):
        raise BadInput(
            "profiles one algorithm, not all; to list their names, leave --profile out", _PLACE
        )
    if len(runs) > 1:
        axes = list(map(_axes, runs))
        varied = [name for name in axes[0] if len({each[name] for each in axes}) > 1]
        raise BadInput(
            f"profiles one row, but the arguments give {len(runs)}; narrow {', '.join(varied)}",
            _PLACE,
        )
    return runs[0]


def _axes(run: Run) -> dict[str, object]:
    case = run.case
    axes = {"batch_size": case.layer.n, "mode": case.mode, "precision": case.precision}
    axes |= {"layout": case.layout, "backend": run.backend, **asdict(run.options)}
    layer = {
        key: value for key, value in case.layer.settings().items() if key.split(".")[-1] != "n"
    }
    flags = {f"--{name.replace('_', '-')}": value for name, value in axes.items()}
    return {"SOURCE to one layer": (case.layer.kind, *layer.items()), **flags}
