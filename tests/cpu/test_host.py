"""The host's topology and limits, read from made-up /sys trees."""

import pytest

from layermark.devices import cgroups, host, topology


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Two sockets of six cores, whose hardware threads are numbered side by side."""
    for cpu in range(24):
        socket, first = cpu // 12, cpu // 2 * 2
        core = f"{first}-{first + 1}"
        files = {"topology/thread_siblings_list": core, "topology/physical_package_id": socket}
        caches = [
            (1, "Data", "48K", core),
            (1, "Instruction", "64K", core),
            (2, "Unified", "2048K", core),
            (3, "Unified", "30720K", f"{socket * 12}-{socket * 12 + 11}"),
        ]
        for index, cache in enumerate(caches):
            names = (
                f"cache/index{index}/{n}" for n in ("level", "type", "size", "shared_cpu_list")
            )
            files |= dict(zip(names, cache, strict=True))
        write(tmp_path / f"cpu{cpu}", files | {f"node{socket}/cpulist": ""})
    monkeypatch.setattr(topology, "SYSTEM", tmp_path)
    monkeypatch.setenv(host.CORES_VARIABLE, " ".join(map(str, range(24))))


def test_threads_go_to_whole_cores_first(server, monkeypatch):
    assert host.pinning_order() == [*range(0, 24, 2), *range(1, 24, 2)]
    monkeypatch.setenv(host.CORES_VARIABLE, "1 2 3 13")
    assert host.pinning_order() == [1, 2, 13, 3]


def test_the_description_has_cores_sockets_and_data_caches(server):
    described = host.Host().describe()
    assert [described[key] for key in ("physical_cores", "sockets", "numa_nodes")] == [12, 2, 2]
    assert described["caches"] == [
        {"level": 1, "bytes": 48 << 10, "shared_by": 2, "count": 12},
        {"level": 2, "bytes": 2 << 20, "shared_by": 2, "count": 12},
        {"level": 3, "bytes": 30 << 20, "shared_by": 12, "count": 2},
    ]


def test_a_large_host_empties_each_cache_once(server):
    cores = range(0, 24, 2)
    inner = [(cpu, size) for size in (96 << 10, 4 << 20) for cpu in cores]
    assert host.eviction_reads() == [*inner, (0, 60 << 20), (12, 60 << 20)]


def test_a_host_that_hides_its_topology(tmp_path, monkeypatch):
    monkeypatch.setattr(topology, "SYSTEM", tmp_path)
    monkeypatch.setenv(host.CORES_VARIABLE, "3 1")
    assert host.pinning_order() == [1, 3]
    assert host.Host().describe()["caches"] == []
    assert host.eviction_reads() == [(1, 256 << 20), (3, 256 << 20)]


SLURM_V2 = {
    "self": "0::/slurm/job_7/step_0/task_0",
    "slurm/job_7/step_0/task_0/memory.max": "max",
    "slurm/job_7/step_0/task_0/cpu.max": "max 100000",
    "slurm/job_7/memory.max": 5000,
    "slurm/job_7/memory.stat": "anon 1000\nfile 3000",
    "slurm/cpu.max": "250000 100000",
}
SLURM_V1 = {
    "self": "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7\n0::/",
    "memory/slurm/job_7/step_0/memory.limit_in_bytes": 9223372036854771712,
    "memory/slurm/job_7/memory.limit_in_bytes": 5000,
    "memory/slurm/job_7/memory.stat": "rss 0\ntotal_rss 1000",
    "cpu,cpuacct/cpu.cfs_quota_us": -1,
    "cpu,cpuacct/cpu.cfs_period_us": 100000,
    "cpu,cpuacct/slurm/cpu.cfs_quota_us": 250000,
    "cpu,cpuacct/slurm/cpu.cfs_period_us": 100000,
}
CONTAINER = {
    "self": "0::/",
    "memory.max": 5000,
    "memory.stat": "anon 1000",
    "cpu.max": "300000 100000",
}


@pytest.mark.parametrize("files", [SLURM_V2, SLURM_V1, CONTAINER], ids=["v2", "v1", "container"])
def test_limits_are_found_at_any_level_above_the_process(files, tmp_path, monkeypatch):
    write(tmp_path, files)
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "self")
    monkeypatch.setenv(host.CORES_VARIABLE, "0 1 2 3 4 5")
    assert (host.usable_cores(), host.Host().free_bytes()) == (3, 4000)
