"""What a shard's job asks of Snakemake and of a scheduler. Each method takes a rule's wildcards."""

import math
import shlex
import sys
from typing import Protocol

from layermark.core.errors import BadInput, refuse
from layermark.measure.process import LAUNCHER
from layermark.pipeline.allocation import unbinding_prefix
from layermark.pipeline.forecast import job_bytes, job_seconds
from layermark.pipeline.shards import Shard
from layermark.pipeline.study import Study

# By its path, or an environment without Python would fall back on the outer one.
_CONDA_PYTHON = 'env -u PYTHONPATH -u PYTHONHOME PYTHONNOUSERSITE=1 "$CONDA_PREFIX/bin/python"'
_TIME_MARGIN = 3
_SPARE_MINUTES = 10
_GPU_JOB_CPUS = 2  # the worker, and the driver's threads
_WHOLE_ALLOCATION = -1  # with any count, Slurm would confine the job's step to that many cores


class Wildcards(Protocol):
    shard: str


class Jobs:
    def __init__(self, study: Study) -> None:
        self._study, self._site = study, study.site
        requests = (
            self.gpu,
            self.gres,
            self.cpus_per_task,
            self.slurm_extra,
            self.runtime,
            self.mem_mb,
        )
        self.resources = {each.__name__: each for each in requests if self._site.on_cluster}

    def _shard(self, wildcards: Wildcards) -> Shard:
        if wildcards.shard not in self._study.shards:
            refuse(BadInput(f"the config has no job {wildcards.shard} any more; run again"))
        return self._study.shards[wildcards.shard]

    def _is_on_cpu(self, wildcards: Wildcards) -> bool:
        return self._shard(wildcards).device_kind == "cpu"

    def launch(self, wildcards: Wildcards) -> str:
        """The start of the job's command, quoted. With `exec` it is Snakemake's own child."""
        python = _CONDA_PYTHON if self._site.under_conda else shlex.quote(sys.executable)
        prefix = ""
        if self._site.on_cluster and self._is_on_cpu(wildcards):
            try:
                prefix = unbinding_prefix()
            except BadInput as error:
                refuse(error)
        return f"exec {prefix}{python} -P {shlex.quote(str(LAUNCHER))}"

    def environment(self, wildcards: Wildcards) -> str:
        return self._site.environment(self._shard(wildcards).runs[0].backend)

    def threads(self, wildcards: Wildcards, cores: int | None, *, alone: bool = False) -> int:
        """The cores to claim, so that Snakemake starts no more jobs than this host has devices."""
        if self._site.on_cluster or not cores:
            return 1
        return cores if alone else max(1, cores // self._shard(wildcards).peers)

    def gpu(self, wildcards: Wildcards) -> int:
        """Slurm counts Intel's cards, PyTorch's `xpu`, as GPUs too."""
        return int(self._shard(wildcards).device_kind not in ("cpu", "npu"))

    def gres(self, wildcards: Wildcards) -> str:
        return "npu:1" if self._shard(wildcards).device_kind == "npu" else ""

    def cpus_per_task(self, wildcards: Wildcards) -> int:
        return _WHOLE_ALLOCATION if self._is_on_cpu(wildcards) else _GPU_JOB_CPUS

    def slurm_extra(self, wildcards: Wildcards) -> str:
        return "--exclusive" if self._is_on_cpu(wildcards) else ""

    def runtime(self, wildcards: Wildcards, attempt: int) -> int:
        """In minutes."""
        seconds = job_seconds(self._shard(wildcards).runs, self._study.schedule.rounds)
        return attempt * (_SPARE_MINUTES + math.ceil(_TIME_MARGIN * seconds / 60))

    def mem_mb(self, wildcards: Wildcards, attempt: int) -> int:
        """Half as much again for each retry: even on a node of its own, a job gets no more."""
        return math.ceil(job_bytes(self._shard(wildcards).runs) * (1 + attempt) / 2 / 1e6)
