"""Gives a job on Slurm all the CPUs that were allocated to it.

A site's `CpuBind=` or `TaskPluginParam=autobind` ties the job's one task to a single core or
socket, even on a node that the job has to itself. Snakemake's `srun` takes no flag against that.
"""

import os

from layermark.core.errors import BadInput


def _reachable_cpus() -> set[int]:
    """All that this process may be moved to. The kernel leaves out those beyond its cgroup."""
    bound = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
        return os.sched_getaffinity(0)
    finally:
        os.sched_setaffinity(0, bound)


def unbinding_prefix() -> str:
    """What to put before the job's command. It is empty outside a step that Slurm has bound."""
    if "SLURM_STEP_ID" not in os.environ:
        return ""
    allocated, bound = int(os.environ.get("SLURM_CPUS_ON_NODE", 0)), len(os.sched_getaffinity(0))
    if bound >= allocated:
        return ""
    if len(reachable := _reachable_cpus()) > allocated:  # some of them are another job's
        raise BadInput(
            f"Slurm gave this job {allocated} CPUs of a shared node, and bound it to {bound}. "
            "Keep --exclusive in `slurm_extra`, so that the job can use the whole node"
        )
    return f"taskset --cpu-list {','.join(map(str, sorted(reachable)))} "
