"""One worker's memory over 1,000 cases."""

import random
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.markdown import print_goals, print_table
from benchmarks.sweep import FORWARD, bench
from benchmarks.tracing import TIMER, Entry, traced
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.layers import parse_layer
from layermark.measure.trial import memory_needs

CASES, PARTS = 1000, 10
MOST_GROWTH, TENSOR_COPIES, SPARE_BYTES = 1.05, 4, 500e6

_LAYERS = (
    *("convolution num_output=32 kernel_size=3 pad=1", "fully_connected num_output=16"),
    *("pooling kernel_size=3 stride=2", "lrn", "batchnorm", "activation", "softmax", "bypass"),
)
# So large that the limit is mostly its tensors, and not the spare 500 MB.
_LARGEST = "activation n=64 c=256 h=64 w=64"


def layers() -> list[str]:
    draw, found = random.Random(0), {_LARGEST: None}
    while len(found) < CASES:
        n, c, side = draw.randint(1, 8), 8 * draw.randint(1, 8), draw.randint(7, 56)
        found[f"{draw.choice(_LAYERS)} n={n} c={c} h={side} w={side}"] = None
    return list(found)


def report(rounds: Sequence[Entry], tensor_bytes: int) -> None:
    length = len(rounds) // PARTS
    parts = [rounds[start : start + length] for start in range(0, length * PARTS, length)]
    levels = [median(each.resident_bytes for each in part) for part in parts]
    rows = (
        (length * (at + 1), f"{levels[at] / 1e6:.1f}", f"{part[-1].peak_bytes / 1e6:.0f}")
        for at, part in enumerate(parts)
    )
    print_table(("Cases", "Median between cases, MB", "Peak so far, MB"), rows)
    growth = levels[-1] / levels[1]  # in the first part, code is still being paged in
    peak, limit = rounds[-1].peak_bytes, TENSOR_COPIES * tensor_bytes + SPARE_BYTES
    print_goals(
        (
            "Memory between cases, the last tenth over the second",
            f"Flat: at most {MOST_GROWTH}",
            f"{growth:.3f}",
            growth <= MOST_GROWTH,
        ),
        (
            f"The peak, over {TENSOR_COPIES} times the largest case's tensors "
            f"plus {SPARE_BYTES / 1e6:.0f} MB",
            "At most 1",
            f"{peak / limit:.3f}: {peak / 1e6:.0f} MB with tensors of {tensor_bytes / 1e6:.0f} MB",
            peak <= limit,
        ),
    )


def main() -> None:
    lines = layers()
    with TemporaryDirectory() as folder, traced() as (variables, entries):
        (source := Path(folder, "layers.txt")).write_text("\n".join(lines))
        # A worker lives for one round, and the first does the most: it searches and verifies.
        bench(source, *FORWARD, "--rounds", "1", variables=variables)
    rounds = [each for each in entries if TIMER in each.seconds]
    workers = {each.worker for each in rounds}
    if len(workers) != 1 or len(rounds) < len(lines):  # more, where a disturbed round was repeated
        sys.exit(f"{len(workers)} workers took {len(rounds)} cases; expected 1 and {len(lines)}")
    cases = (Case(parse_layer(line), Mode.FORWARD, Precision.F32, Layout.ANY) for line in lines)
    report(rounds, max(memory_needs(case, "cpu")[0] for case in cases))


if __name__ == "__main__":
    main()
