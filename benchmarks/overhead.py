"""The share of a sweep's wall time that is neither warm-up nor sampling, and where it goes."""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import LAYERMARK
from benchmarks.markdown import print_goals, print_table
from benchmarks.sweep import CONVOLUTIONS, FORWARD, bench, output_of
from benchmarks.tracing import TIMER, Entry, traced

MOST_SHARE = 0.35


def breakdown(entries: Sequence[Entry], seconds: float, ended: float) -> dict[str, float]:
    """The parts of a command that took `seconds`, the largest first. Workers run one at a time."""
    steps: Counter[str] = Counter()
    for each in entries:
        steps.update(each.seconds)
    steps.update({"After the last round: tables, and any report": ended - entries[-1].ended})
    steps.update({"The command's start, planning and supervising": seconds - steps.total()})
    return dict(steps.most_common())


def _convolutions(variables: Mapping[str, str], _: Path) -> float:
    return bench(CONVOLUTIONS, *FORWARD, variables=variables)[0]


def _default_config(variables: Mapping[str, str], folder: Path) -> float:
    output_of(*LAYERMARK, "init", folder=folder)
    return output_of(*LAYERMARK, "run", variables=variables, folder=folder)[0]


_SWEEPS = {"convolutions": _convolutions, "default": _default_config}


def _measure(sweep: Callable[[Mapping[str, str], Path], float]) -> dict[str, float]:
    with TemporaryDirectory() as folder, traced() as (variables, entries):
        seconds, ended = sweep(variables, Path(folder)), time.monotonic()
    return breakdown(entries, seconds, ended)


def report(name: str, steps: Mapping[str, float]) -> None:
    whole = sum(steps.values())
    rows = ((step, f"{each:.2f}", f"{each / whole:.1%}") for step, each in steps.items())
    print_table((f"Step of the {name} sweep", "Seconds", "Share"), rows)
    share = 1 - steps[TIMER] / whole
    what, figure = "Wall time outside warm-up and sampling", f"{share:.1%} of {whole:.1f} s"
    print_goals((what, f"At most {MOST_SHARE:.0%}", figure, share <= MOST_SHARE))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--only", choices=_SWEEPS, help="one of the two sweeps")
    only = parser.parse_args().only
    for name in [only] if only else _SWEEPS:
        report(name, _measure(_SWEEPS[name]))


if __name__ == "__main__":
    main()
