"""A real Slurm of two nodes on this host. The first has two pretend GPUs.

It has namespaces of its own: its network is only loopback, and its processes end with the first.
"""

import os
import shutil
import stat
import subprocess
from contextlib import contextmanager

import pytest

from tests.study import wait_until

_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip")
_NAMESPACES = ("net", "mount", "uts", "pid")

# With task/affinity a step has only the cores that it asked for, as on a real cluster.
# CpuBind then ties its one task to one of those, as some sites do.
_CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/etc/slurm/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=/etc/slurm/state
SlurmdSpoolDir=/etc/slurm/spool.%n
SlurmctldPidFile=/etc/slurm/slurmctld.pid
SlurmdPidFile=/etc/slurm/slurmd.%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
GresTypes=gpu
NodeName=DEFAULT CPUs={cpus} RealMemory=64000
NodeName=first NodeHostname=localhost NodeAddr=127.0.0.1 Port=6821 Gres=gpu:2
NodeName=second NodeHostname=localhost NodeAddr=127.0.0.1 Port=6822
PartitionName=main Nodes=first,second Default=YES State=UP CpuBind=core
"""
# Slurm's look-ups ask for a configured address, and 127.0.0.1 does not count as one.
_START = """
set -e
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount --bind . /etc/slurm
cd /etc/slurm
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
  --pid-file="$PWD/munge.pid" --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
slurmctld -D &
slurmd -D -N first &
slurmd -D -N second &
touch started
wait -n
"""


class Cluster:
    def __init__(self, pid):
        files = ("net", "mnt", "uts", "pid_for_children")
        spaces = (f"--{n}=/proc/{pid}/ns/{f}" for n, f in zip(_NAMESPACES, files, strict=True))
        self.enter = ["nsenter", *spaces, "--wd=."]

    def ask(self, *command):
        return subprocess.run([*self.enter, *command], capture_output=True, text=True).stdout

    def job(self, number):
        words = self.ask("scontrol", "show", "job", number).split()
        return dict(word.split("=", 1) for word in words if "=" in word)


@contextmanager
def running_cluster(folder):
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"needs Slurm and munge, from Debian's packages: there is no {missing[0]}")
    unshare = ["unshare", *(f"--{name}" for name in _NAMESPACES), "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs root, to give Slurm a network of its own")
    (folder / "slurm.conf").write_text(_CONFIG.format(cpus=max(4, os.cpu_count())))
    (folder / "gres.conf").write_text("NodeName=first Name=gpu File=/etc/slurm/gpu[0-1]\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    for card in ("gpu0", "gpu1"):
        os.mknod(folder / card, stat.S_IFCHR, os.makedev(1, 3))
    with (folder / "log").open("w") as log:
        first = subprocess.Popen(
            [*unshare, "bash", "-c", _START], cwd=folder, stdout=log, stderr=log
        )
    try:
        cluster = Cluster(first.pid)

        def is_idle():
            assert first.poll() is None, (folder / "log").read_text()
            has_started = (folder / "started").exists()
            return has_started and cluster.ask("sinfo", "-h", "-o%t %D") == "idle 2\n"

        wait_until(is_idle)
        yield cluster
    finally:
        first.kill()
        first.wait()
