"""In place of `ncu`: runs the program, and reports two launches for each range of the fake CuPy.

A metric's value is 1,000 times the length of its name, plus the launch's number. The chip lacks
the stall `gmma`, which is n/a, and `imc_miss`, which has no column.
"""

import csv
import json
import os
import re
import subprocess
import sys
from argparse import REMAINDER, ArgumentParser
from pathlib import Path

VALUED = (
    *("target-processes", "nvtx-include", "clock-control", "pipeline-boost-state"),
    *("cache-control", "section-folder", "section", "page", "print-units", "log-file"),
    "nvtx-push-pop-scope",
)
RANGES = "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"


def value(metric, launch):
    return "n/a" if "gmma" in metric else f"{1000 * len(metric) + launch:,}"


def table(stacks, metrics):
    yield ["ID", "Process ID", RANGES, "Kernel Name", *metrics]
    yield ["", "", "", "", *("ns" if "duration" in metric else "%" for metric in metrics)]
    for number, stack in enumerate(each for each in stacks for _ in range(2)):
        ranges = "7 " + "".join(f' "<default domain>:{name}{":none" * 6}" ' for name in stack)
        kernel = f"void k<{stack[0]}>(float *, int)"
        yield [number, 7, ranges, kernel, *(value(metric, number % 2 + 1) for metric in metrics)]


def main():
    parser = ArgumentParser(allow_abbrev=False)
    for flag in VALUED:
        parser.add_argument(f"--{flag}", required=True)
    for flag in ("nvtx", "csv"):
        parser.add_argument(f"--{flag}", action="store_true", required=True)
    parser.add_argument("program", nargs=REMAINDER)
    given = parser.parse_args()
    ranges = Path(given.log_file).with_name("ranges")
    ranges.touch()
    subprocess.run(given.program, env=os.environ | {"RANGES_FILE": str(ranges)}, check=True)
    closed = map(json.loads, ranges.read_text().splitlines())
    stacks = [stack for stack in closed if f"{stack[-1]}/" == given.nvtx_include]
    with Path("ncu.jsonl").open("a") as calls:
        print(json.dumps(vars(given) | {"runs": [stack[0] for stack in stacks]}), file=calls)
    section = Path(given.section_folder, f"{given.section}.section").read_text()
    metrics = sorted(m for m in re.findall(r'\bName: "(.*?)"', section) if "imc_miss" not in m)
    with Path(given.log_file).open("w") as log:
        print("==PROF== Connected", file=log)
        if error := os.environ.get("NCU_ERROR"):
            print(f"==ERROR== {error}", file=log)
            sys.exit(1)
        csv.writer(log, quoting=csv.QUOTE_ALL).writerows(table(stacks, metrics))


if __name__ == "__main__":
    main()
