"""Jobs on nodes that differ, and jobs that a scheduler stops."""

import copy
import os
import signal
from pathlib import Path

import pytest

from layermark.core.contender import Contender
from layermark.core.errors import BadInput
from layermark.measure.process import probe
from layermark.store import cases as store_module
from layermark.store.cases import Store
from tests.study import wait_until

NUMPY = Contender("numpy")


@pytest.fixture(scope="module")
def nodes():
    first = probe(NUMPY, "cpu")
    second = copy.deepcopy(first)
    second["device"]["cores"] += 1
    return first, second


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("rival", [NUMPY, Contender("onednn")])
def test_of_two_first_jobs_that_race_only_one_gets_the_label(
    nodes, rival, has_links, tmp_path, monkeypatch
):
    store, write_once = Store(tmp_path), store_module.write_once

    def overtaken(path, text):
        """The rival claims after this job has found the label free."""
        monkeypatch.setattr(store_module, "write_once", write_once)
        store.claim(rival, "cpu", nodes[0])
        write_once(path, text)

    def no_link(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", no_link)
    monkeypatch.setattr(store_module, "write_once", overtaken)
    with pytest.raises(BadInput, match="device cores was"):
        store.claim(NUMPY, "cpu", nodes[1])
    assert store.stacks() == {(rival, "cpu"): nodes[0]}
    store.claim(NUMPY, "cpu", nodes[0])  # its next attempt, on a node of the winner's kind


def test_a_round_from_another_node_is_not_added_to_a_case(study):
    study.configure([2], threads=1)
    study.tabulate()
    (case,) = study.results.glob("cases/numpy/*.json")
    (plan,) = study.results.glob("state/plans/*.json")
    stored, state = case.read_bytes(), study.results / "state"
    plan.write_text(plan.read_text().replace('"rounds": 1', '"rounds": 2'))
    stack = study.results / "stacks/numpy.cpu.json"
    stack.write_text(stack.read_text().replace('"model": "', '"model": "older '))

    study.command[1:] = ["-P", Path(store_module.__file__).parents[1] / "launch.py", "shard"]
    _, errors = study.layermark(plan, state / "token", state / "retry_token", "receipt", status=2)
    assert f"on {os.uname().nodename}, " in errors
    assert "device model was older" in errors
    assert (study.measured(), case.read_bytes()) == ([], stored)


def test_a_job_whose_worker_is_stopped_first_records_no_crash(study):
    study.configure([2])
    study.plant({"2": "timeout"})
    with study.start("run") as process:
        try:
            wait_until(study.events)
            worker = study.events()[0]["pid"]
            os.kill(worker, signal.SIGTERM)
            wait_until(lambda: not Path(f"/proc/{worker}").exists())  # the supervisor has seen it
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert list(study.results.glob("cases/*/*.json")) == []
