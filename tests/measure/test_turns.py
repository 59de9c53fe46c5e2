"""Turns, with real workers on the backend numpy and faults planted in one contender."""

import itertools
import json
import os
import signal
import time

import numpy as np
import pytest

from layermark.core.result import Conditions, Result, Status
from layermark.core.schedule import Schedule
from layermark.measure import supervisor
from layermark.measure.agreement import measure_agreed
from layermark.measure.pairing import heats
from layermark.measure.protocol import Task
from layermark.measure.turns import paired_times
from layermark.pipeline.direct import BenchRequest, measuring
from layermark.store.cases import Store
from tests.study import rows_of, wait_until


def matrix(*contenders, layer="softmax c=8", **flags):
    return BenchRequest([layer], {"backend": contenders, "mode": ["forward"], **flags}).matrix()


def bench(study, *contenders, status=0, rounds=2):
    backends = (word for each in contenders for word in ("--backend", each))
    flags = ("--mode", "forward", "--rounds", rounds, "--threads", 1, "--timeout", 20, "--csv")
    output, _ = study.layermark("bench", "softmax c=8", *backends, *flags, status=status)
    return {row["contender"]: row for row in rows_of(output)}


def test_a_drifting_machine_leaves_the_paired_ratio_alone():
    drift = np.exp(np.random.default_rng(0).normal(0, 0.3, 40))
    laps = [{"a": 100 * speed, "b": 105 * speed, "c": 50 * speed} for speed in drift]
    laps[7]["a"] *= 30  # one turn lost its core
    times = paired_times(laps, "abc")
    assert [times[each] / times["a"] for each in "bc"] == pytest.approx([1.05, 0.5])


def test_runs_take_turns_if_they_differ_only_in_what_their_contenders_set():
    def grouped(*contenders, **flags):
        found = heats(matrix(*contenders, **flags))
        return sorted(sorted((r.contender.name, r.case.layout.value) for r in h) for h in found)

    assert grouped("numpy", layout=["nchw", "nhwc"]) == [[("numpy", "nchw")], [("numpy", "nhwc")]]
    assert grouped("numpy", "torch", layout=["nchw", "nhwc"]) == [
        [("numpy", "nchw"), ("torch", "nchw")],
        [("numpy", "nhwc"), ("torch", "nhwc")],
    ]
    assert grouped("numpy", "numpy layout=nhwc threads=1 name=b") == [
        [("b", "nhwc"), ("numpy", "nchw")]
    ]
    assert len(grouped("numpy", "cudnn")) == 2  # two devices


@pytest.mark.parametrize(
    ("searches", "kernels"),
    [
        ([({"x": 1, "y": 1}, {"y": 1, "x": 1.02})], ["y", "y"]),  # y is level in both
        ([({"x": 1, "y": 1.1}, {"y": 1, "x": 1.1}), ({"x": 1, "y": 1.1},) * 2], ["x", "x"]),
        # The second one's first search was disturbed, and must not outweigh the agreement.
        ([({"x": 1, "y": 1.1}, {"y": 1, "x": 5.0}), ({"x": 1, "y": 1.1},) * 2], ["x", "x"]),
        ([({"x": 1, "y": 1.1}, {"y": 1, "x": 1.1})] * 2 + [({"x": 1, "y": 1.1},) * 2], ["x", "x"]),
        ([({"x": 1, "y": 1.1}, {"y": 1, "x": 1.1})] * 3, ["x", "y"]),  # they really differ
        ([({"x": 1}, {"y": 1, "x": 1.1})], ["x", "y"]),  # only one of them has y
    ],
)
def test_contenders_keep_different_kernels_only_for_a_good_reason(searches, kernels):
    """Each search is a ranking for each contender, with its winner first."""
    left = list(searches)

    def measure(tasks):
        pins = [task.earlier and {task.earlier.implementation: 1} for task in tasks]
        return {
            task.run: Result(Status.OK, "", ((1,),), (), next(iter(own)), ranking=(*own.items(),))
            for task, own in zip(tasks, pins if all(pins) else left.pop(0), strict=True)
        }

    answers = measure_agreed(list(map(Task, matrix("numpy", "numpy name=b"))), measure)
    assert ([each.implementation for each in answers.values()], left) == (kernels, [])


def test_a_gap_that_comes_with_another_kernel_is_searched_again():
    """The second contender has other names for its kernels, and its first search goes astray."""
    searches = [{"odd": 1, "usual": 1.02}, {"usual": 1, "odd": 1.2}, {"usual": 1, "odd": 1.2}]
    old, new = matrix("numpy", "numpy name=b")

    def found(ranking, time):
        own = {"ranking": (*ranking.items(),), "conditions": (Conditions(paired_us=time),)}
        return Result(Status.OK, "", ((time,),), (), next(iter(ranking)), **own)

    def measure(tasks):
        ranking = searches.pop(0)
        return {
            old: found({"x": 1}, 100),
            new: found(ranking, 100 if ranking["usual"] == 1 else 120),
        }

    assert measure_agreed([Task(old), Task(new)], measure)[new].implementation == "usual"
    assert len(searches) == 1  # the second search closed the gap


def test_contenders_alternate_in_fresh_processes_and_one_that_fails_costs_only_its_row(study):
    faults = ("crashed_in_a_turn", "wrong", "error")
    faulty = (f"numpy name={fault} env.PLANTED={fault}" for fault in faults)
    watched = (f"numpy name={name} env.PLANTED=logs_calls" for name in "ab")
    rows = bench(study, *watched, *faulty, status=1)
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "crashed", "wrong", "error"]
    assert rows["a"]["pairing"] == rows["b"]["pairing"] != "" == rows["wrong"]["pairing"]
    assert [len(rows[name]["paired_us"].split(";")) for name in "ab"] == [2, 2]
    calls = [line.split() for line in (study.folder / "calls").read_text().splitlines()]
    switches = [now for before, now in itertools.pairwise(calls) if before[0] != now[0]]
    assert len({pid for pid, _ in calls}) == 4  # two contenders in two rounds
    assert len(switches) > 8
    assert {state for _, state in calls} <= {"T", "-"}  # the partner is stopped, or not yet there


def test_contenders_that_do_not_fit_together_are_measured_apart_and_say_so(study):
    rows = bench(study, *(f"numpy name={name} env.PLANTED=needs_all_memory" for name in "ab"))
    assert [(row["status"], row["pairing"]) for row in rows.values()] == [("ok", "")] * 2
    assert "measured_apart" in rows["a"]["flags"] + rows["b"]["flags"]


def test_a_contender_that_cannot_start_leaves_the_others_their_rows(study):
    study.add_program("broken-python", "exit 3")
    rows = bench(study, "numpy", "numpy python=broken-python name=b", status=1, rounds=1)
    assert [row["status"] for row in rows.values()] == ["ok", "unavailable"]
    assert "exit status 3" in rows["b"]["reason"]


class Scripted:
    """A crew whose rounds are disturbed as often as a test says."""

    def __init__(self, disturbed):
        self.disturbed, self.asked = disturbed, 0

    def measure(self, heat):
        self.asked += 1
        busy = self.asked <= self.disturbed
        own = ((8000.0 if busy else 10.0,),), ("contended",) * busy
        return dict.fromkeys(
            heat, Result(Status.OK, "", *own, conditions=(Conditions(is_disturbed=busy),))
        )

    def dismiss(self):
        pass


@pytest.mark.parametrize(
    ("disturbed", "asked", "medians", "flags"),
    [
        (2, 7, "10;10;10;10;10", ""),
        (3, 7, "8000;10;10;10;10", "noisy"),
        (99, 12, "8000;8000;8000;8000;8000", "contended"),
    ],
)
def test_a_disturbed_round_is_repeated_within_a_bound(
    monkeypatch, disturbed, asked, medians, flags
):
    crew = Scripted(disturbed)
    monkeypatch.setattr(supervisor, "Crew", lambda *_: crew)
    with measuring(matrix("numpy"), {}) as measurement:
        measurement.take(Schedule(), print)
        (row,) = measurement.results().rows
    assert (crew.asked, row["round_medians_us"], row["flags"]) == (asked, medians, flags)


def test_a_job_that_is_suspended_for_longer_than_the_timeout_does_not_time_out(study):
    study.plant({"8": "waits_for_a_file"})
    flags = ("--backend", "numpy", "--mode", "forward", "--rounds", 1, "--timeout", 2, "--csv")
    process = study.start("bench", "softmax c=8", *flags)
    wait_until(study.events)
    os.kill(process.pid, signal.SIGSTOP)
    time.sleep(2.2)
    os.kill(process.pid, signal.SIGCONT)
    time.sleep(0.1)
    (study.folder / "go on").touch()
    assert [row["status"] for row in rows_of(process.communicate()[0])] == ["ok"]


def test_a_contender_that_is_added_later_leaves_the_old_rows_as_they_are(study):
    study.configure(channels=[2], backends=["numpy", "numpy name=b"], rounds=2)
    study.tabulate()
    before = study.rows()
    mapping = {"backend": "numpy", "name": "c", "env": {"Mixed_Case": 1}}
    study.configure(channels=[2], backends=["numpy", "numpy name=b", mapping], rounds=2)
    study.tabulate()
    *kept, added = study.rows()
    assert kept == before
    assert before[0]["pairing"] == before[1]["pairing"] != added["pairing"] == ""
    stacks = json.loads((study.results / "machine.json").read_text())["stacks"]
    assert [s["variables"].get("Mixed_Case") for s in stacks if s["contender"] == "c"] == ["1"]


@pytest.mark.parametrize(("old", "new"), [("12.5", "12.6"), ("12.5", "0")])
def test_an_edited_time_does_not_pass_for_a_measurement(tmp_path, old, new):
    (run,), result = matrix("numpy"), Result(Status.OK, rounds=((12.5,),))
    Store(tmp_path).save(run, result)
    assert Store(tmp_path).load(run) == result
    (file,) = tmp_path.glob("cases/*/*.json")
    file.write_text(file.read_text().replace(old, new))
    assert Store(tmp_path).load(run) is None
