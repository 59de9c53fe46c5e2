"""Which counters Nsight Compute is asked for, how, and how its answer is read."""

import csv
import math
import subprocess
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from layermark.devices.base import MARKED_RANGE
from layermark.store.records import Record

_OF_ELAPSED = "avg.pct_of_peak_sustained_elapsed"
_OF_ACTIVE = "avg.pct_of_peak_sustained_active"
_STALLS = (
    *("barrier", "branch_resolving", "dispatch_stall", "drain", "gmma", "imc_miss", "lg_throttle"),
    *("long_scoreboard", "math_pipe_throttle", "membar", "mio_throttle", "misc", "no_instruction"),
    *("not_selected", "short_scoreboard", "sleeping", "tex_throttle", "wait"),
)
METRICS = {
    "duration_us": "gpu__time_duration.sum",
    "occupancy_pct": f"sm__warps_active.{_OF_ACTIVE}",
    "ipc": "sm__inst_executed.avg.per_cycle_active",
    "eligible_warps": "smsp__warps_eligible.avg.per_cycle_active",
    "l1_hit_pct": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_pct": "lts__t_sector_hit_rate.pct",
    "l1_bytes": "l1tex__t_bytes.sum",
    "l2_bytes": "lts__t_bytes.sum",
    "dram_bytes": "dram__bytes.sum",
    "sm_utilisation_pct": f"sm__throughput.{_OF_ELAPSED}",
    "l1_utilisation_pct": f"l1tex__throughput.{_OF_ELAPSED}",
    "l2_utilisation_pct": f"lts__throughput.{_OF_ELAPSED}",
    "dram_utilisation_pct": f"gpu__dram_throughput.{_OF_ELAPSED}",
    "alu_utilisation_pct": f"sm__pipe_alu_cycles_active.{_OF_ACTIVE}",
    "fma_utilisation_pct": f"sm__pipe_fma_cycles_active.{_OF_ACTIVE}",
    "tensor_utilisation_pct": f"sm__pipe_tensor_cycles_active.{_OF_ACTIVE}",
    "load_store_utilisation_pct": f"sm__inst_executed_pipe_lsu.{_OF_ACTIVE}",
    "special_utilisation_pct": f"sm__inst_executed_pipe_xu.{_OF_ACTIVE}",
    **{
        f"stall_{reason}": f"smsp__average_warps_issue_stalled_{reason}_per_issue_active.ratio"
        for reason in _STALLS
    },
}

_SECTION = "Layermark"
# Flags that older releases of ncu lack.
_WHERE_KNOWN = {
    "--pipeline-boost-state": "dynamic",  # or ncu would set the tensor cores' boost itself
    "--nvtx-push-pop-scope": "process",  # or a kernel that another thread launches is in no range
}


def write_section(folder: Path) -> list[str]:
    """The flags that ask for `METRICS`. Under --metrics, one that a chip lacks is an error."""
    listed = "".join(f'  Metrics {{ Name: "{metric}" }}\n' for metric in METRICS.values())
    text = f'Identifier: "{_SECTION}"\nDisplayName: "{_SECTION}"\nMetrics {{\n{listed}}}\n'
    (folder / f"{_SECTION}.section").write_text(text)
    return ["--section-folder", str(folder), "--section", _SECTION]


def command(ncu: str, cache: str, folder: Path, log: Path) -> list[str]:
    """The command line of ncu, up to the program that it is to profile."""
    usage = subprocess.run([ncu, "--help"], capture_output=True).stdout
    known = [word for pair in _WHERE_KNOWN.items() if pair[0].encode() in usage for word in pair]
    return [
        *(ncu, "--target-processes", "all", "--nvtx", "--nvtx-include", f"{MARKED_RANGE}/"),
        *("--clock-control", "none", *known),
        *("--cache-control", "all" if cache == "cold" else "none", *write_section(folder)),
        *("--csv", "--page", "raw", "--print-units", "base", "--log-file", str(log)),
    ]


def read_launches(log: str) -> Iterator[tuple[list[str], Record]]:
    """Each launch in order: the words of its NVTX ranges, their names among them; and its row."""
    lines = (line for line in log.splitlines() if line.startswith('"'))
    for row in csv.DictReader(dropwhile(lambda line: not line.startswith('"ID"'), lines)):
        if not row["ID"]:  # the units
            continue
        ranges = "".join(cell for name, cell in row.items() if "Push/Pop_Range" in name)
        values = {column: _number(row.get(metric)) for column, metric in METRICS.items()}
        if nanoseconds := values["duration_us"]:
            values["duration_us"] = nanoseconds / 1000
        yield ranges.split(":"), {"kernel": row["Kernel Name"], **values}


def _number(cell: str | None) -> float | None:
    digits = (cell or "").replace(",", "")
    try:
        number = int(digits) if digits.isdigit() else float(digits)
    except ValueError:  # n/a
        return None
    return number if math.isfinite(number) else None
