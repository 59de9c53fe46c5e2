"""`onednn` against PyTorch on the CPU, both with channels last, on ResNet-50's convolutions."""

import sys
import time
from collections.abc import Sequence
from statistics import geometric_mean

from benchmarks.markdown import print_goals, print_table
from benchmarks.peers.cases import read_shapes
from benchmarks.peers.goals import speedup
from benchmarks.peers.outcome import Outcome
from benchmarks.peers.supervisor import supervise
from benchmarks.sweep import CONVOLUTIONS
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import Unavailable

LEAST_MEAN_SPEEDUP = 1.1
_MOST_SECONDS = 600


def report(outcomes: Sequence[Outcome]) -> None:
    rows, ratios = [], []
    for each in outcomes:
        if (ratio := speedup(each)) is None:
            sys.exit(f"{each.case.id} is {each.status or 'unreached'}: {each.reason}")
        times = (f"{each.ours_us:.0f}", f"{each.peer_us:.0f}")
        rows.append((each.case.layer, *times, f"{ratio:.3f}", ", ".join(each.flags)))
        ratios.append(ratio)
    print_table(("Case", "Our median, µs", "PyTorch's", "Speed-up", "Flags"), rows)
    mean = geometric_mean(ratios)
    what = f"PyTorch's time over ours, geometric mean of {len(ratios)} cases"
    print_goals((what, f"At least {LEAST_MEAN_SPEEDUP}", f"{mean:.3f}", mean >= LEAST_MEAN_SPEEDUP))


def main() -> None:
    layers = read_shapes(str(CONVOLUTIONS))
    cases = [Case(layer, Mode.FORWARD, Precision.F32, Layout.NHWC) for layer in layers]
    try:
        outcomes, machine = supervise(cases, "cpu", (), time.monotonic() + _MOST_SECONDS)
    except Unavailable as error:
        sys.exit(str(error))
    report(outcomes)
    ours, peer = machine["stacks"]["onednn"]["libraries"]["onednn"], machine["pytorch"]
    print(
        f"oneDNN {ours['version']} against PyTorch {peer['version']}, which has a copy of its own "
        f"built in, with {peer['threads']} threads."
    )


if __name__ == "__main__":
    main()
