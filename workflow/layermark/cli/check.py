"""layermark check"""

from collections import Counter
from typing import Annotated

import typer

from layermark.analysis.sheets import printable
from layermark.analysis.summary import tally
from layermark.cli import _flags as flags
from layermark.cli._terminal import listed, tell
from layermark.core.errors import BadInput
from layermark.core.result import Status
from layermark.pipeline.check import find_failure
from layermark.pipeline.direct import schedule_of

_LAYER = 'A layer type, such as softmax, or a layer to start from: "softmax n=8 c=1000".'


def check(
    kernel: Annotated[str, typer.Argument(metavar="KERNEL", help="Such as mine.py:softmax.")],
    layer: Annotated[str, typer.Argument(metavar="LAYER", help=_LAYER)],
    mode: flags.Mode = None,
    precision: flags.Precision = None,
    layout: flags.Layout = None,
    threads: flags.Threads = None,
    device: flags.Device = None,
    seed: Annotated[
        int, typer.Option(metavar="N", min=0, help="The seed of the random shapes.")
    ] = 0,
    trials: Annotated[
        int, typer.Option(metavar="N", min=0, max=100_000, help="How many random shapes to add.")
    ] = 40,
    timeout: flags.Timeout = "60",
) -> None:
    """Search for a shape on which your kernel is wrong, and report the smallest."""
    axes = listed(mode=mode, precision=precision, layout=layout, threads=threads, device=device)
    seconds = schedule_of(timeout=timeout).timeout
    results, smallest = find_failure(
        layer, axes | {"backend": [kernel]}, seed, trials, seconds, tell
    )
    counts = tally(result.status for result in results.values())
    if smallest:
        case, result = smallest.case, results[smallest]
        print(f"Cases: {counts}. The smallest that fails is {case.layer}, {case.mode}.")
        print(printable(f"{result.status}: {result.reason}"), f"    {smallest.repro}", sep="\n")
        raise typer.Exit(1)
    passed = [run.case for run, result in results.items() if result.status is Status.OK]
    if not passed:
        reasons = Counter(result.reason for result in results.values())
        raise BadInput(
            f"the kernel ran no case, so nothing was checked: {reasons.most_common()[0][0]}"
        )
    modes = ", ".join(dict.fromkeys(case.mode for case in passed))
    shapes = len({case.layer for case in passed})
    print(f"No failure in {shapes:,} shapes ({modes}). Cases: {counts}.")
