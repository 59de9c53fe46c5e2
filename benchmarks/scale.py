"""What a dry run and a rerun cost with 10,000 and 100,000 cases: python -m benchmarks.scale"""

import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.command import LAYERMARK, cost_of
from benchmarks.markdown import print_goals, print_table

_ATTEMPTS = {10_000: 3, 100_000: 2}
_MOST_SECONDS, _MOST_MEGABYTES, _MOST_GROWTH = 3, 300, 12

# 100 cases for each number of channels.
_CONFIG = """
ceilings: false
batch_sizes: [1, 2, 4, 8, 16]
modes: [forward, backward_data]
layers:
  - {{type: convolution, c: {channels}, h: 28, w: 28, kernel_size: [1, 3],
      num_output: [16, 32, 64, 128, 256]}}
"""


def _finish() -> None:
    """Leaves the folder as a finished run would, with invented times and an empty report."""
    from layermark.core.result import Result, Status
    from layermark.measure.process import probe
    from layermark.pipeline.ledger import renew_token
    from layermark.pipeline.study import load_study
    from layermark.store.cases import TOKENS
    from layermark.store.receipt import write_receipt

    study = load_study([], {}, Path("results"), on_cluster=False, under_conda=False)
    for name in TOKENS:
        renew_token(str(study.state / name))
    store, result = (
        study.ledger.store(),
        Result(Status.OK, rounds=((1.0,),) * study.schedule.rounds),
    )
    for placement in {run.placement for shard in study.shards.values() for run in shard.runs}:
        store.claim(*placement, probe(*placement))
    for name, shard in study.shards.items():
        study.write_plan(name, str(study.state / f"plans/{name}.json"))
        for run in shard.runs:
            store.save(run, result)
        write_receipt(study.ledger.receipt(name), store, shard.runs, {})
    study.tabulate()
    (study.folder / "figures").mkdir()
    (study.folder / "report.html").touch()
    study.ledger.passed.touch()


def _costs(cases: int, attempts: int) -> dict[str, list[tuple[float, float]]]:
    Path("config").mkdir()
    Path("config/config.yaml").write_text(_CONFIG.format(channels=[*range(1, cases // 100 + 1)]))
    dry = [cost_of(*LAYERMARK, "run", "--dry-run") for _ in range(attempts)]
    with ProcessPoolExecutor(1) as apart:  # a command's peak memory starts at its parent's
        apart.submit(_finish).result()
    table = Path("results/local/results.csv")
    written = table.stat().st_mtime_ns
    again = [cost_of(*LAYERMARK, "run") for _ in range(attempts)]
    with table.open() as lines:
        if (table.stat().st_mtime_ns, sum(1 for _ in lines)) != (written, cases + 1):
            sys.exit(f"the rerun did not leave a table of {cases} rows alone")
    return {"Dry run": dry, "Rerun with nothing to do": again}


def main() -> None:
    costs = {}
    for cases, attempts in _ATTEMPTS.items():
        with TemporaryDirectory() as folder, chdir(folder):
            costs[cases] = _costs(cases, attempts)
    print_table(
        ("Cases", "Command", "Attempt", "Seconds", "Peak MB"),
        (
            (f"{cases:,}", command, number, f"{seconds:.2f}", f"{megabytes:.0f}")
            for cases, commands in costs.items()
            for command, each in commands.items()
            for number, (seconds, megabytes) in enumerate(each, 1)
        ),
    )
    goals = []
    (few, small), (many, large) = costs.items()
    for command in small:
        for column, (unit, most) in enumerate((("s", _MOST_SECONDS), ("MB", _MOST_MEGABYTES))):
            cost, grown = (median(each[column] for each in of[command]) for of in (small, large))
            growth = grown / cost
            goals += [
                (
                    f"{command}, {few:,} cases",
                    f"under {most} {unit}",
                    f"{cost:.3g} {unit}",
                    cost < most,
                ),
                (
                    f"{command}, {many:,} cases",
                    f"at most {_MOST_GROWTH} times that",
                    f"{grown:.1f} {unit}, {growth:.1f} times",
                    growth <= _MOST_GROWTH,
                ),
            ]
    print_goals(*goals)


if __name__ == "__main__":
    main()
