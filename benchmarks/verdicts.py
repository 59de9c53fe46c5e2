"""How often `compare` is wrong: on runs of the same thing, and with one of them made 10% slower."""

import argparse
import math
import random
import statistics
from collections.abc import Sequence
from itertools import combinations, permutations
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import LAYERMARK
from benchmarks.markdown import print_goals, print_table
from benchmarks.sweep import output_of
from layermark.analysis.folder import Results
from layermark.analysis.matching import Pair, matched
from layermark.analysis.speedup import Verdict
from layermark.analysis.table import Row, round_medians

_SWEEP = ("bench", "resnet50", "--backend", "onednn", "--layout", "any", "--csv")
_PLANTED = 1.1
_SPREADS = (0.005, 0.01, 0.015, 0.02, 0.04, 0.08)
_SIMULATED_CASES = 2000

Side = Sequence[Row]


def _with_rounds(row: Row, medians: Sequence[float]) -> Row:
    cells = {"round_medians_us": ";".join(map(str, medians))}
    return row | cells | {"median_us": statistics.median(medians)}


def slowed(side: Side) -> Side:
    """As if every call had taken longer: the noise is still that of a run of its own."""
    return [_with_rounds(row, [_PLANTED * each for each in round_medians(row)]) for row in side]


def share(pairs: Sequence[Pair], *verdicts: Verdict) -> float:
    return statistics.mean(pair.verdict() in verdicts for pair in pairs)


def rates(a: Side, b: Side) -> tuple[float, float, float]:
    """Of false alarms, of `same`, and of a planted slowdown being found in either run."""
    alike = matched(a, b)
    planted = [pair for old, new in permutations((a, b)) for pair in matched(old, slowed(new))]
    alarms = share(alike, Verdict.FASTER, Verdict.SLOWER)
    return alarms, share(alike, Verdict.SAME), share(planted, Verdict.SLOWER)


def spread(side: Side) -> float:
    """The standard deviation between rounds, on a log scale, of the median case."""
    return statistics.median(statistics.stdev(map(math.log, round_medians(row))) for row in side)


def simulated(like: Row, deviation: float, noise: random.Random) -> Side:
    """Independent log-normal rounds, and no drift."""
    return [
        _with_rounds(like, [noise.lognormvariate(5, deviation) for _ in range(like["rounds"])])
        | {"case": str(case), "min_over_median": ""}
        for case in range(_SIMULATED_CASES)
    ]


def report(sides: Sequence[Side]) -> None:
    numbered = list(combinations(enumerate(sides, 1), 2))
    found = [rates(a, b) for (_, a), (_, b) in numbered]
    outcomes = ("Called faster or slower", "Called `same`", "Planted 10% found")
    print_table(
        ("Runs", "Spread of their rounds", *outcomes),
        (
            (f"{i} and {j}", f"{spread(a):.1%} and {spread(b):.1%}", *(f"{r:.1%}" for r in own))
            for ((i, a), (j, b)), own in zip(numbered, found, strict=True)
        ),
    )
    alarms, same, planted = map(statistics.mean, zip(*found, strict=True))
    print_goals(
        (f"{outcomes[0]}, of {len(sides[0])} cases", "At most 2%", f"{alarms:.1%}", alarms <= 0.02),
        (outcomes[1], "At least 70%", f"{same:.1%}", same >= 0.7),
        (outcomes[2], "At least 90%", f"{planted:.1%}", planted >= 0.9),
    )
    noise = random.Random(0)
    print_table(
        ("Simulated spread", *outcomes),
        (
            (f"{deviation:.1%}", *(f"{rate:.1%}" for rate in rates(a, b)))
            for deviation in _SPREADS
            for a, b in [[simulated(sides[0][0], deviation, noise) for _ in "ab"]]
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, choices=range(2, 10))
    parser.add_argument("--rounds", default="5")
    parser.add_argument("--out", type=Path, help="a folder that keeps each run's table")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := options.out or Path(scratch)).mkdir(parents=True, exist_ok=True)
        tables = [folder / f"{number}.csv" for number in range(1, options.runs + 1)]
        for table in tables:
            table.write_text(output_of(*LAYERMARK, *_SWEEP, "--rounds", options.rounds)[1])
        report([[row for row in Results.read(t).rows if row["median_us"]] for t in tables])


if __name__ == "__main__":
    main()
