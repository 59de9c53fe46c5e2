"""profiles/slurm, against a real Slurm."""

import json
import os
import shutil
import sys
from collections import defaultdict
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from layermark.devices.host import usable_cores
from tests.cuda.host_double import double_environment
from tests.study import wait_until
from tests.workflow.same_rows import configure_smoke, verified, verified_locally
from tests.workflow.slurm_cluster import running_cluster

# .ci/run keeps the plugin here, where it does not slow every other test's Snakemake.
PLUGINS = Path(sys.prefix, "plugins")
PROFILE = (
    *("--profile", "profiles/slurm", "--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
)
# The plugin sleeps for ten seconds whenever it finds that no job has ended. This answers it later.
PATIENT_SQUEUE = """
for _ in $(seq 150); do
  [ -z "$({squeue} --noheader)" ] && break
  sleep 0.2
done
exec {squeue} "$@"
"""


@pytest.fixture
def cluster(study, tmp_path_factory):
    if not PathFinder.find_spec("snakemake_executor_plugin_slurm", [*sys.path, str(PLUGINS)]):
        pytest.skip("needs Snakemake's Slurm plugin: pip install '.[slurm]'")
    with running_cluster(tmp_path_factory.mktemp("slurm")) as cluster:
        one_core = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
        study.command = [*cluster.enter, *one_core, *study.command]  # a small login node
        study.add_variables(PYTHONPATH=PLUGINS, PLANTED_LOGIN_NODE=1)
        study.add_program("squeue", PATIENT_SQUEUE.format(squeue=shutil.which("squeue")))
        yield cluster
    assert not (study.folder / "probed on the login node").exists()


def begun(study):
    return [event for event in study.events() if event["event"] == "begin"]


def test_a_cancelled_job_resumes_and_gives_the_rows_of_a_local_run(
    study, cluster, onednn, tmp_path_factory
):
    expected = verified_locally(tmp_path_factory)
    configure_smoke(study)
    study.plant({"256": "timeout"})  # the fully connected layer hangs
    with study.start("run", "results/smoke/results.csv", *PROFILE) as process:
        try:
            wait_until(
                lambda: (
                    process.poll() is not None
                    or any(event["case"].startswith("fully") for event in begun(study))
                )
            )
            *done, hanging = begun(study)
            study.plant({})
            cluster.ask("scancel", hanging["job"])
            printed = "".join(process.communicate(timeout=200))
        finally:
            process.kill()
    assert process.returncode == 0, printed
    assert "The backend `auto` is onednn" in printed
    assert verified(study.rows()) == expected

    resumed = [event for event in begun(study) if event["job"] != hanging["job"]]
    assert done
    assert sorted(event["case"] for event in done + resumed) == sorted(
        row["case"] for row in study.rows()
    )
    first, second = cluster.job(hanging["job"]), cluster.job(resumed[0]["job"])
    assert (first["JobState"], second["JobState"]) == ("CANCELLED", "COMPLETED")
    assert first["TimeLimit"] < second["TimeLimit"]
    assert (second["OverSubscribe"], "gpu" in second["TRES"]) == ("NO", False)
    assert len(cluster.ask("squeue", "--noheader", "--states=all").splitlines()) == 2


def test_contenders_that_take_turns_are_never_on_different_nodes(study, cluster):
    assert cluster.ask("srun", "--exclusive", "--ntasks=1", "nproc") == "1\n"  # the site's binding
    channels = range(2, 35)  # with two contenders, more than one job holds
    study.configure(channels, backends=["numpy name=a", "numpy name=b"])
    study.tabulate(*PROFILE)
    turns = defaultdict(list)
    for row in study.rows():
        assert (row["status"], int(row["threads"])) == ("ok", usable_cores())
        turns[row["pairing"]].append(row)
    assert len(turns) == len(channels)
    for rows in turns.values():
        assert [row["contender"] for row in rows] == ["a", "b"]
        events = [event for event in begun(study) if event["case"] in {r["case"] for r in rows}]
        assert len({event["pid"] for event in events}) >= 2
        assert len({(event["node"], event["job"]) for event in events}) == 1
    assert {event["node"] for event in begun(study)} == {"first", "second"}


def test_each_gpu_job_asks_for_one_card_and_uses_that_one(study, cluster, tmp_path_factory):
    study.add_variables(**double_environment(tmp_path_factory))
    # Each way to name the card is a job of its own.
    study.configure([2], backends="cudnn", device=["gpu", "gpu:0"], ceilings=False, timeout=120)
    study.plant({"2": "waits_for_a_second_gpu"})
    study.tabulate(*PROFILE)
    assert [row["status"] for row in study.rows()] == ["ok", "ok"]
    cards = {(event["job"], event["worker"]) for event in begun(study)}
    assert sorted(card for _, card in cards) == [0, 1]
    for number, _ in cards:
        job = cluster.job(number)
        assert (job["TresPerJob"], job["OverSubscribe"]) == ("gres:gpu:1", "OK")
    for stack in json.loads((study.results / "machine.json").read_text())["stacks"]:
        assert len(stack["device"]["twins"]) == 1
