"""layermark doctor"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from layermark.analysis.folder import Results
from layermark.analysis.summary import describe_stack, failure_lines, tally
from layermark.analysis.table import to_csv
from layermark.backends import NAMES, backend_type
from layermark.cli._terminal import print_table, tell
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place, Unavailable
from layermark.devices.gpu_platforms import CUDA, ROCM
from layermark.measure.process import probe
from layermark.measure.selection import automatic_backend, gpu_backend
from layermark.pipeline.conformance import check_conformance
from layermark.pipeline.fetch import release_variables
from layermark.store.records import write_atomically

_PLATFORMS = {"cudnn": CUDA, "miopen": ROCM}
_FINDINGS = (
    *("case", "layer", "params", "mode", "backend", "precision", "layout", "status", "reason"),
    *("implementation", "workspace_bytes", "error_ratio", "repro"),
)


def doctor(
    full: Annotated[bool, typer.Option("--full", help="Also verify every layer.")] = False,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where --full saves its findings.")
    ] = Path("results/doctor"),
    minutes: Annotated[
        int, typer.Option(metavar="N", min=1, max=1440, help="The longest that --full may take.")
    ] = 5,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="As --full, with each precision in each layout.")
    ] = False,
) -> None:
    """Say which backends work on this machine, and why the others do not."""
    working = _show_backends()
    if not (full or exhaustive):
        return
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot be made: {error.strerror}", Place(str(out))) from None
    # The GPU's backends last, so that they have the time that the others leave.
    results = check_conformance(working[::-1], tell, minutes, exhaustive)
    write_atomically(out / "conformance.csv", to_csv(results.rows, _FINDINGS))
    results.write_machine(out)
    _show_support(results, working)
    print("", *failure_lines(results.failures), sep="\n")
    print(f"Cases: {tally(row['status'] for row in results.rows)}. Saved in {out}")
    raise typer.Exit(1 if results.failures else 0)


def _show_backends() -> list[str]:
    """Prints those that work and then the others, and returns the former."""
    probe_once, working, reasons = cache(probe), [], {}
    for name in NAMES:
        try:
            stack = probe_once(Contender(name), backend_type(name).device_type.kind)
        except Unavailable as error:
            reasons[name] = str(error)
            continue
        working.append(name)
        print(f"{name}: ready on {describe_stack(stack)}")
        for path in filter(None, (library["path"] for library in stack["libraries"].values())):
            print(f"    {path}")
    print(f"auto means {(automatic := automatic_backend(probe_once, None))}", flush=True)
    if variables := release_variables(automatic):
        stack = probe(Contender(automatic), backend_type(automatic).device_type.kind, variables)
        print(f"    in its current release, not the installed one: {describe_stack(stack)}")
    if reasons:
        print("", *_unavailable_lines(reasons, working), sep="\n")
    return working


def _unavailable_lines(reasons: dict[str, str], working: list[str]) -> Iterator[str]:
    """Nobody is told to install the libraries of a GPU that the machine does not have."""
    on_gpu = {name for name in NAMES if backend_type(name).device_type.kind == "gpu"}
    card = gpu_backend()
    idle = [] if card or on_gpu & {*working} else [name for name in reasons if name in on_gpu]
    useless = [each.advice for name, each in _PLATFORMS.items() if name not in (card, *working)]
    for name, reason in reasons.items():
        for advice in useless:
            reason = reason.replace(f". {advice}", "")
        if name not in idle:
            yield f"{name}: unavailable. {reason}"
    if idle:
        yield f"{', '.join(idle)}: unavailable. No GPU is listed by nvidia-smi or by AMD's driver."


def _show_support(results: Results, backends: list[str]) -> None:
    statuses = defaultdict(list)
    for row in results.rows:
        statuses[row["layer"], row["backend"]].append(row["status"])
    layers = dict.fromkeys(layer for layer, _ in statuses)
    rows = [(layer, *(tally(statuses[layer, name]) for name in backends)) for layer in layers]
    print()
    print_table(("layer", *backends), rows, range(0))
