"""Jobs, their requests and their environments, as they are planned without a device."""

import os
import re
from types import SimpleNamespace

import pytest

from layermark.backends import NAMES
from layermark.config.keys import load_config
from layermark.core.errors import BadInput
from layermark.pipeline import DEFAULT_CONFIG, allocation
from layermark.pipeline.environments import environment_of
from layermark.pipeline.jobs import Jobs
from layermark.pipeline.site import Site
from layermark.pipeline.study import Study
from tests.study import CHECKOUT


@pytest.fixture
def plan(study, monkeypatch):
    monkeypatch.chdir(study.folder)

    def plan(*channels, under_conda=False, **keys):
        study.configure(*channels, **{"backends": "cudnn", "ceilings": False} | keys)
        config = load_config([], {}, DEFAULT_CONFIG)
        site = Site(config, on_cluster=True, under_conda=under_conda)
        return Study(config, site, study.folder / "results")

    return plan


def test_a_large_sweep_fills_many_gpus_and_a_new_case_disturbs_one_job(plan):
    before = plan(range(2, 2002)).shards
    assert sorted(run.case.layer.c for shard in before.values() for run in shard.runs) == list(
        range(2, 2002)
    )
    assert 32 <= len(before) <= 64
    assert max(len(shard.runs) for shard in before.values()) <= 64
    assert plan(reversed(range(2, 2002))).shards == before
    for channels in (range(1, 2002), range(2, 2003)):
        assert len(before.keys() - plan(channels).shards.keys()) == 1


def only_job(study):
    (name,) = study.shards
    return Jobs(study), SimpleNamespace(shard=name)


def test_requests_follow_from_the_cases(plan):
    def requests(*channels, **keys):
        jobs, job = only_job(plan(*channels, **keys))
        return jobs.runtime(job, 1), jobs.mem_mb(job, 1)

    minutes, megabytes = requests([2])
    many_minutes, same_megabytes = requests(range(2, 60), rounds=20)
    assert (many_minutes > minutes, same_megabytes) == (True, megabytes)
    assert requests([2**30])[1] > megabytes + 2 * 4 * 2**30 / 1e6  # x and y
    hot, cold = (requests(range(2, 60), backends="numpy", cache=c)[0] for c in ("hot", "cold"))
    assert cold > hot


def test_a_retry_asks_for_more_time_and_more_memory(plan):
    jobs, job = only_job(plan())
    assert jobs.runtime(job, 2) > jobs.runtime(job, 1)
    assert jobs.mem_mb(job, 2) > jobs.mem_mb(job, 1)


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("cpu", (0, "", "--exclusive")),
        ("gpu", (1, "", "")),
        ("xpu", (1, "", "")),
        ("npu", (0, "npu:1", "")),
    ],
)
def test_a_job_asks_for_its_kind_of_device(plan, device, expected):
    jobs, job = only_job(plan(backends="torch", device=device))
    assert (jobs.gpu(job), jobs.gres(job), jobs.slurm_extra(job)) == expected


def test_a_bound_job_takes_its_allocation_and_never_another_jobs_cpus(monkeypatch):
    monkeypatch.setattr(allocation, "_reachable_cpus", lambda: {0, 1, 2, 3})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    monkeypatch.delenv("SLURM_STEP_ID", raising=False)
    assert allocation.unbinding_prefix() == ""
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert allocation.unbinding_prefix() == "taskset --cpu-list 0,1,2,3 "
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    with pytest.raises(BadInput, match="2 CPUs of a shared node, and bound it to 1"):
        allocation.unbinding_prefix()


def test_a_numbered_card_is_refused_on_a_cluster(plan):
    with pytest.raises(BadInput, match=r"config.yaml, line \d+: device gpu:1"):
        plan(device="gpu:1")


@pytest.mark.parametrize("backend", NAMES)
def test_each_backend_has_an_environment(backend):
    assert environment_of(backend, None) in map(str, CHECKOUT.glob("envs/*.yaml"))


def test_an_environment_is_one_of_ours_a_file_or_a_name(plan, study):
    def chosen(text):
        planned = plan(environments={"cudnn": text}, under_conda=True)
        (name,) = planned.shards
        return Jobs(planned).environment(SimpleNamespace(shard=name)), name

    file = study.folder / "config/my env.yaml"
    file.write_text("dependencies: [cudnn=9.12]")
    assert chosen("cuda12")[0] == str(CHECKOUT / "envs/cuda12.yaml")
    assert chosen("cudnn-9.17")[0] == "cudnn-9.17"
    path, name = chosen("my env.yaml")
    file.write_text("dependencies: [cudnn=9.17]")
    assert (path, name != chosen("my env.yaml")[1]) == (str(file), True)

    (study.folder / "env/bin").mkdir(parents=True)
    (study.folder / "env/bin/python").touch()  # in a folder with an apostrophe
    for text in ("absent.yaml", "./config", "a; touch b", "./env"):
        with pytest.raises(BadInput, match=r"config.yaml, line \d+: cudnn: "):
            chosen(text)
    with pytest.raises(BadInput, match="environments has no key 'cudn'"):
        plan(environments={"cudn": "cuda12"})


def test_a_dry_run_tells_what_is_left_to_measure(study):
    def forecast(*arguments):
        printed = study.run("--dry-run", *arguments)
        *_, minutes, seconds = re.search(r"Estimated time: (\S+) in all", printed)[1].split(":")
        return printed, 60 * int(minutes) + int(seconds)

    study.configure([2, 2**24])
    printed, large = forecast()
    assert "Cases: 2.\nStill to measure: 2." in printed
    # 64 MiB each: x, y, the library's copies of both, and y as read after two calls.
    assert "Largest memory need on a CPU: 320 MiB, for softmax-1x16777216x1x1" in printed
    assert not study.results.exists()
    assert "rule measure" not in printed and "Drawing" not in printed
    assert "rule measure" in forecast("--verbose")[0]

    study.configure([2])
    study.tabulate()
    study.configure([2, 3])
    printed, small = forecast()
    assert "Cases: 2.\nStill to measure: 1." in printed
    assert 0 < small < large
    assert "Still to measure: 2." in forecast("-R", "remeasure")[0]
