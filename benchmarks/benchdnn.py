"""Against oneDNN's own benchdnn: the wait for verified times, and the times themselves."""

import argparse
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.command import LAYERMARK
from benchmarks.markdown import print_goals, print_table
from benchmarks.sweep import CONVOLUTIONS, FORWARD, OTHERS, THREADS, bench, output_of
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.devices.native import override_variable
from layermark.measure.process import probe

MOST_WALL_SHARE, MOST_MEAN_RATIO, MOST_RATIO = 0.15, 1.02, 1.10

_TAGS = ("axb", "aBx16b", "aBx8b", "abx")  # the layouts that `onednn` races
_SCOUTING = "--max-ms-per-prb=100"


class Problem(NamedTuple):
    name: str
    driver: str
    options: tuple[str, ...]
    descriptor: str

    def in_each_layout(self) -> list["Problem"]:
        """Where benchdnn cannot leave the layout to the library."""
        rest = tuple(option for option in self.options if not option.startswith("--tag="))
        if rest == self.options:
            return [self]
        return [self._replace(options=(*rest, f"--tag={tag}")) for tag in _TAGS]


def problems_of(source: Path) -> list[Problem]:
    _, text = output_of(*LAYERMARK, "export", source, "--to", "benchdnn", *FORWARD)
    commands = filter(None, (shlex.split(line, comments=True) for line in text.splitlines()))
    return [
        Problem(descriptor.partition("_n")[2], driver, tuple(options), descriptor)
        for _program, driver, _mode, *options, descriptor in commands
    ]


class Benchdnn(NamedTuple):
    path: Path

    def check_library(self, ours: str) -> None:
        found = re.search(r"libdnnl\S* => (/.*) \(0x", output_of("ldd", self.path)[1])
        if not found:
            sys.exit(f"{self.path} loads no libdnnl, so the two sides cannot share one")
        if not Path(found[1]).samefile(ours):
            advice = f"Set {override_variable('onednn')}={found[1]}"
            sys.exit(f"benchdnn loads {found[1]}, and Layermark loads {ours}. {advice}")

    def time(self, problems: Sequence[Problem], *settings: str) -> tuple[float, list[float]]:
        """The run's seconds, and each problem's least microseconds."""
        template = "--perf-template=least,%-time%"
        seconds, text = self._run(problems, ("--mode=P", *settings), template)
        return seconds, [1000 * float(ms) for ms in re.findall(r"^least,(\d.*)", text, re.M)]

    def check(self, problems: Sequence[Problem]) -> float:
        return self._run(problems, ("--mode=C",))[0]

    def at_its_best(self, problem: Problem) -> float:
        """A default run in the layout that was fastest in short ones."""
        layouts = problem.in_each_layout()
        if len(layouts) > 1:
            problem = min(zip(self.time(layouts, _SCOUTING)[1], layouts, strict=True))[1]
        return self.time([problem])[1][0]

    def _run(
        self, problems: Sequence[Problem], settings: Sequence[str], *each: str
    ) -> tuple[float, str]:
        """In one process, as its batch files are run."""
        words = (word for p in problems for word in ("--reset", *each, *p.options, p.descriptor))
        arguments = (problems[0].driver, *settings, *words)
        seconds, text = output_of(
            self.path, *arguments, variables={"OMP_NUM_THREADS": str(THREADS)}
        )
        if f"tests:{len(problems)} passed:{len(problems)} " not in text:
            sys.exit(f"benchdnn did not pass every problem:\n{text[-2000:]}")
        return seconds, text


def report(
    seconds: tuple[float, float, float],
    rows: Sequence[Mapping[str, str]],
    peer: Mapping[str, float],
) -> None:
    """`seconds` are ours, those of benchdnn's timing run and those of its correctness run."""
    ratios = {row["name"]: float(row["min_us"]) / peer[row["name"]] for row in rows}
    print_table(
        ("Case", "Implementation", "Our minimum, µs", "benchdnn's", "Ratio"),
        (
            (name, row["implementation"], row["min_us"], f"{peer[name]:.6g}", f"{ratio:.3f}")
            for row, (name, ratio) in zip(rows, ratios.items(), strict=True)
        ),
    )
    ours, timing, checking = seconds
    share, mean = ours / (timing + checking), geometric_mean(ratios.values())
    worst = max(ratios, key=ratios.__getitem__)
    print_goals(
        (
            "Wall time for the convolutions, over benchdnn's timing and correctness runs",
            f"At most {MOST_WALL_SHARE}",
            f"{share:.3f}: {ours:.1f} s against {timing:.1f} s + {checking:.1f} s",
            share <= MOST_WALL_SHARE,
        ),
        (
            f"Our minimum over benchdnn's, geometric mean of {len(ratios)} cases",
            f"At most {MOST_MEAN_RATIO}",
            f"{mean:.3f}",
            mean <= MOST_MEAN_RATIO,
        ),
        (
            "The same, in the worst case",
            f"At most {MOST_RATIO:.2f}",
            f"{ratios[worst]:.3f}: {worst}",
            ratios[worst] <= MOST_RATIO,
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.benchdnn", description=__doc__)
    parser.add_argument("benchdnn", type=Path, help="the program's path")
    peer = Benchdnn(parser.parse_args().benchdnn.absolute())
    try:
        library = probe(Contender("onednn"), "cpu")["libraries"]["onednn"]
    except Unavailable as error:
        sys.exit(str(error))
    peer.check_library(library["path"])
    print(f"Both sides load oneDNN {library['version']}, with {THREADS} threads.\n", flush=True)

    # Each of our runs is next to the one that it is held against, since a machine drifts.
    convolutions = problems_of(CONVOLUTIONS)
    checking = peer.check(convolutions)
    timing, least = peer.time(convolutions)
    ours, rows = bench(CONVOLUTIONS, *FORWARD)
    rows += bench(OTHERS, *FORWARD)[1]
    times = {problem.name: each for problem, each in zip(convolutions, least, strict=True)}
    times |= {problem.name: peer.at_its_best(problem) for problem in problems_of(OTHERS)}
    report((ours, timing, checking), rows, times)


if __name__ == "__main__":
    main()
