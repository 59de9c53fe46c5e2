"""How often `layermark race` is right: on equal contenders, and with one of them slowed down."""

import argparse
import os
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from benchmarks.markdown import print_goals
from layermark import api

_VARIABLE = "LAYERMARK_BENCHMARK_EXTRA_PERCENT"
_SITE = f"""
import os
if {_VARIABLE!r} in os.environ:
    from benchmarks.planted import install
    install(float(os.environ[{_VARIABLE!r}]))
"""
_WORK: dict[str, Any] = {"mode": "inference", "layout": "any", "cache": "hot"}
_SECONDS_A_CASE, _SECONDS_A_SUM = 10, 120


def race(extra_percent: float, source: str, **limits: Any) -> tuple[float, pd.DataFrame]:
    """The seconds and the rows of one race against a twin that does that much more work."""
    with TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(_SITE)
        root = Path(__file__).parents[1]
        path = os.pathsep.join(map(str, (folder, root, root / "workflow")))
        contenders = [
            f"onednn 'env.PYTHONPATH={path}' env.{_VARIABLE}={percent} name={name}"
            for name, percent in (("plain", 0), ("twin", extra_percent))
        ]
        started = time.monotonic()
        table = api.race(source, contenders=contenders, **_WORK, **limits)
    return time.monotonic() - started, table


def case_verdicts(
    extra_percent: float, source: str, least: int, seconds: float
) -> tuple[list[str], float]:
    """Races the source until there are `least` verdicts. Also gives the seconds for each."""
    verdicts: list[str] = []
    spent = 0.0
    while len(verdicts) < least:
        took, table = race(extra_percent, source, tolerance=2, max_time=seconds)
        own = list(table["verdict"][table["case"] != "total"])
        verdicts, spent = verdicts + own, spent + took
        print(f"+{extra_percent}%, {took:.0f} s: {dict(Counter(own))}", flush=True)
    return verdicts, spent / len(verdicts)


def share(verdicts: Sequence[str], *wanted: str) -> float:
    return statistics.mean(verdict in wanted for verdict in verdicts)


def goals(
    equal: Sequence[str], slowed: Sequence[str], seconds_a_case: float, sums: Sequence[str]
) -> list[tuple[str, str, str, bool]]:
    """From the verdicts on equal cases, on cases with 5% more work, and on sums with 3% more."""
    alarms, same = share(equal, "faster", "slower"), share(equal, "same")
    found, found_sums = share(slowed, "slower"), share(sums, "slower")
    return [
        (
            "Equal contenders called different",
            "At most 0.5%",
            f"{alarms:.1%} of {len(equal)}",
            alarms <= 0.005,
        ),
        (
            "Equal contenders called `same`",
            "At least 80%",
            f"{same:.1%} of {len(equal)}",
            same >= 0.8,
        ),
        (
            "A slowdown of 5% called `slower`",
            f"90%, in a mean {_SECONDS_A_CASE} s a case",
            f"{found:.1%} of {len(slowed)}, in {seconds_a_case:.1f} s",
            found >= 0.9 and seconds_a_case <= _SECONDS_A_CASE,
        ),
        (
            "A slowdown of 3% of the sum called `slower`",
            "90%",
            f"{found_sums:.0%} of {len(sums)}",
            found_sums >= 0.9,
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("--source", default="resnet50")
    parser.add_argument("--cases", type=int, default=200, help="verdicts on cases, of each kind")
    parser.add_argument("--sums", type=int, default=200, help="races of the sum")
    parser.add_argument(
        "--case-time", type=float, default=450, help="--max-time of a race of cases"
    )
    parser.add_argument("--sum-time", type=float, default=_SECONDS_A_SUM, help="and of a sum's")
    options = parser.parse_args()
    (equal, _), (slowed, seconds) = (
        case_verdicts(percent, options.source, options.cases, options.case_time)
        for percent in (0, 5)
    )
    sums = []
    for _ in range(options.sums):
        took, table = race(3, options.source, tolerance=1, max_time=options.sum_time)
        total = table.iloc[-1]
        sums.append(total["verdict"])
        print(
            f"+3%, {took:.0f} s: the sum is {total['verdict']}, {total['speedup']:.3f}", flush=True
        )
    print_goals(*goals(equal, slowed, seconds, sums))


if __name__ == "__main__":
    main()
