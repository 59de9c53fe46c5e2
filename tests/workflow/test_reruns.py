"""What is measured again, and what is kept."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from tests.study import wait_until


def test_only_what_is_new_is_measured(study):
    study.configure(rounds=2)
    assert "Measured now: 2. Kept from earlier runs: 0." in study.run()
    first = study.rows()
    assert [(row["status"], row["rounds"]) for row in first] == [("ok", "2")] * 2
    assert len({event["pid"] for event in study.events()}) == 2  # a process for each round
    for name in ("machine.json", "report.html", "figures/time_by_layer.pdf"):
        assert (study.results / name).stat().st_size

    assert "Nothing to be done" in study.run()
    assert study.measured() == []

    study.run("--config", "batch_sizes=[1,4]")
    assert study.measured() == ["4x2x1x1"] * 2 + ["4x3x1x1"] * 2
    assert [row for row in study.rows() if row["n"] == "1"] == first
    assert (study.results / "figures/batch_scaling.pdf").exists()

    study.tabulate()
    assert (study.measured(), study.rows()) == ([], first)


def test_more_rounds_are_added_to_those_that_are_stored(study):
    study.configure([2])
    study.tabulate()
    study.configure([2], rounds=3)
    study.tabulate()
    assert (len(study.measured()), study.rows()[0]["rounds"]) == (2, "3")


def is_running(pid):
    with suppress(OSError):
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    return False


def test_a_killed_forceall_loses_only_the_measurement_in_flight(study):
    study.configure(range(2, 8))
    study.tabulate()
    before, order = study.rows(), [e["case"] for e in study.events() if e["event"] == "begin"]
    hanging = next(row["c"] for row in before if row["case"] == order[3])

    (study.folder / "events.jsonl").unlink()
    study.plant({hanging: "timeout"})
    with study.start("run", "--forceall") as process:
        try:
            wait_until(lambda: len(study.measured()) == 4)
            worker = study.events()[-1]["pid"]
            assert "another run is writing" in study.run("--forceall", status=2)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not is_running(worker))

    study.plant({})
    study.run()
    assert [e["case"] for e in study.events() if e["event"] == "begin"] == order[3:]
    for old, new in zip(before, study.rows(), strict=True):
        assert (new["case"], new["status"]) == (old["case"], "ok")
        assert new["measured_at"] > old["measured_at"]


def test_numbers_of_another_library_version_are_neither_mixed_in_nor_deleted(study):
    study.configure()
    study.tabulate()
    path = study.results / "stacks/numpy.cpu.json"
    record = json.loads(path.read_text())
    record["stack"]["libraries"]["numpy"]["version"] = "1.0.0"
    path.write_text(json.dumps(record))

    def files():
        return {path: path.read_bytes() for path in study.results.rglob("*") if path.is_file()}

    before = files()
    for arguments in ([], ["--forceall"]):
        assert "numpy was 1.0.0 and is 2." in study.run(*arguments, status=2)
        assert (study.measured(), files()) == ([], before)
    study.run("results/second/results.csv", "--config", "label=second")
    assert (len(study.measured()), files()) == (2, before)
