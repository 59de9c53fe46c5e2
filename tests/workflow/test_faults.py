"""Blows from outside. The next plain run completes, and nothing finished is lost or redone.

`LAYERMARK_TEST_SEEDS=20` tries twenty series of random moments instead of one.
"""

import json
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from tests.study import StudyFolder, wait_until

SEEDS = range(int(os.environ.get("LAYERMARK_TEST_SEEDS", 1)))
CHANNELS, ROUNDS = range(2, 6), 2
TABLE = "results/local/results.csv"
# Ctrl-C while Python starts, which is not ours to handle.
_OUR_FRAME = r'File ".*/layermark/(?!launch\.py", line \d+, in <module>)'
_BEFORE_OUR_FIRST_LINE = re.compile(rf"Traceback.*\n(?:  (?!{_OUR_FRAME}).*\n)*KeyboardInterrupt")


@pytest.fixture
def study(study):
    study.configure(CHANNELS, rounds=ROUNDS)
    study.plant(dict.fromkeys(map(str, CHANNELS), "slow"))  # or a blow could come after the end
    return study


def processes(study):
    """The command of each that the study has started, by id. No other works in its folder."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (entry / "cwd").readlink() == study.folder:
                found[int(entry.name)] = (entry / "cmdline").read_text().split("\0")
    return found


def stored(study):
    """Each case's rounds."""
    paths = study.results.glob("cases/*/*.json")
    return {p.stem.rpartition("-")[0]: json.loads(p.read_text())["result"]["rounds"] for p in paths}


def begun(study):
    return Counter(event["case"] for event in study.events() if event["event"] == "begin")


def assert_whole(study, before):
    """One row for each case, of the samples that are stored, which begin with `before`."""
    rows, after = study.rows(), stored(study)
    assert [(int(row["c"]), row["status"]) for row in rows] == [(c, "ok") for c in CHANNELS]
    for row in rows:
        rounds, kept = after[row["case"]], before.get(row["case"], [])
        assert (len(rounds), rounds[: len(kept)]) == (ROUNDS, kept)
        medians = list(map(float, row["round_medians_us"].split(";")))
        assert medians == pytest.approx(list(map(statistics.median, rounds)), rel=1e-5)
    assert processes(study) == {}
    assert_no_traceback(study, "")


def assert_no_traceback(study, printed):
    logs = [log.read_text() for log in study.results.glob("state/logs/*")]
    assert "Traceback" not in _BEFORE_OUR_FIRST_LINE.sub("", "".join([printed, *logs]))


def assert_resumes(study, before, target=TABLE):
    printed = study.run(target)
    assert_whole(study, before)
    assert begun(study) == +Counter({c: ROUNDS - len(before.get(c, [])) for c in stored(study)})
    return printed


def strike(study, process, victim, chance):
    """Once a random number of rounds have begun, and a random time later. False if too late."""
    rounds, seconds = chance.randrange(3), chance.uniform(0, 0.3)
    if victim == "snakemake" and not rounds:
        seconds *= 5  # to reach any of the jobs that come before the first round

    def targets():
        found = processes(study)
        if victim in ("shard", "worker"):
            return [pid for pid, words in found.items() if victim in words[3:4]]
        # Until it has a child, Ctrl-C may find Python importing, which is not ours to handle.
        return [process.pid] * (len(found) > (victim == "terminal"))

    wait_until(lambda: process.poll() is not None or (targets() and begun(study).total() >= rounds))
    time.sleep(seconds)
    while process.poll() is None:
        for pid in targets():
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGINT) if victim == "terminal" else os.kill(pid, 9)
                return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("victim", ["snakemake", "shard", "terminal"])
def test_a_run_that_is_stopped_at_random_goes_on_where_it_was(study, victim, seed):
    chance, before = random.Random(f"{victim} {seed}"), {}
    for _ in range(2):
        (study.folder / "events.jsonl").unlink(missing_ok=True)
        process = study.start("run", TABLE)
        strike(study, process, victim, chance)
        printed = "".join(process.communicate(timeout=120))
        wait_until(lambda: not processes(study))
        assert_no_traceback(study, printed)
        if victim == "shard" and process.returncode:
            assert "A job has failed; see results/local/state/logs/measure." in printed
            assert ("run again" in printed, "launch.py" in printed) == (True, False)
        after = stored(study)
        assert {case: after[case][: len(rounds)] for case, rounds in before.items()} == before
        before = after
    assert_resumes(study, before)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_worker_that_somebody_killed_is_no_crash_of_its_case(study, seed):
    chance = random.Random(seed)
    process = study.start("run", TABLE)
    kills = sum(strike(study, process, "worker", chance) for _ in range(2))
    printed = "".join(process.communicate(timeout=120))
    assert (process.returncode, "Traceback" in printed, kills > 0) == (0, False, True), printed
    assert_whole(study, {})
    assert begun(study).total() <= len(CHANNELS) * ROUNDS + kills


def test_a_hung_kernel_does_not_outlive_snakemake(study):
    study.plant(dict.fromkeys(map(str, CHANNELS), "timeout"))
    with study.start("run") as process:
        try:
            wait_until(study.events)
        finally:
            process.kill()
    wait_until(lambda: not processes(study))


def test_two_runs_at_once_take_turns_on_the_device(study):
    study.configure([2, 3], rounds=2)
    tables = {label: f"results/{label}/results.csv" for label in ("first", "second")}
    runs = [study.start("run", t, "--config", f"label={label}") for label, t in tables.items()]
    for process, table in zip(runs, tables.values(), strict=True):
        printed = "".join(process.communicate(timeout=120))
        assert process.returncode == 0, printed
        assert (study.folder / table).read_text().count(",ok,") == 2
    assert [event["event"] for event in study.events()] == ["begin", "end"] * 8


def test_damaged_files_cost_only_the_cases_that_they_held(study):
    study.tabulate()
    before, state = stored(study), study.results / "state"
    empty, cut, misshapen, sound = sorted(study.results.glob("cases/*/*.json"))
    empty.write_text("")
    cut.write_text(cut.read_text()[:300])
    misshapen.write_text(json.dumps(json.loads(misshapen.read_text()) | {"result": [1]}))
    assert "Still to measure: 3." in study.run("--dry-run")
    case = sound.stem.rpartition("-")[0]
    assert f"{cut.name}: is damaged" in assert_resumes(study, {case: before[case]})

    before, table = stored(study), study.rows()
    books = [path for path in state.rglob("*") if path.is_file() and path.parent.name != "logs"]
    for paths, content in [
        ([*books, *study.results.glob("stacks/*")], b"\xff\0"),
        ([*state.glob("*s/*.json"), study.results / "stacks/numpy.cpu.json"], b'{"format": 3}'),
        ([study.results / "results.csv"], b"case,na"),
    ]:
        for path in paths:
            path.write_bytes(content)
        assert_resumes(study, before)
        assert study.rows() == table

    machine = (study.results / "machine.json").read_text()
    for path in (*study.results.glob("stacks/*"), study.results / "machine.json"):
        path.write_text("")
    assert "numpy.cpu.json: is damaged" in (printed := study.tabulate(status=2))
    assert "delete its folder and run again" in printed
    shutil.rmtree(study.results / "stacks")
    assert_resumes(study, before)
    assert (study.results / "machine.json").read_text().count('"') == machine.count('"')


def test_a_results_folder_goes_on_elsewhere_without_snakemakes_own_files(study, tmp_path):
    study.configure(CHANNELS[:-1], rounds=ROUNDS)
    study.tabulate()
    copy = StudyFolder(tmp_path / 'the "copy" of $it')
    copy.configure(CHANNELS, rounds=ROUNDS)
    shutil.copytree(study.results, copy.results, copy_function=shutil.copy)  # with new times
    assert_resumes(copy, stored(study))
    assert "Nothing to be done" in copy.tabulate()


@pytest.fixture
def small_disk(study):
    """At `results/`, in a mount namespace that only this test's commands enter."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs root, to mount a small disk")
    (results := study.folder / "results").mkdir()
    mount = 'mount -t tmpfs -o size=4m tmpfs "$0" && echo && exec cat'
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", mount, results], **pipes) as holder:
        assert holder.stdout.readline()
        study.command[:0] = [
            "nsenter",
            f"--target={holder.pid}",
            "--mount",
            "env",
            "-C",
            study.folder,
        ]
        study.results = Path(f"/proc/{holder.pid}/root{study.results}")
        yield study.results.parent


def test_a_full_disk_is_named_and_loses_nothing(study, small_disk):
    process = study.start("run", TABLE)
    wait_until(lambda: process.poll() is not None or stored(study))
    with pytest.raises(OSError, match="No space"), (small_disk / "filler").open("wb", 0) as filler:
        while True:
            filler.write(bytes(1 << 20))
    printed = "".join(process.communicate(timeout=120))
    assert "No space left on device. Free some space, and run again" in printed
    assert (process.returncode, processes(study)) == (1, {})
    assert_no_traceback(study, printed)
    assert list(study.results.glob("cases/*/.*")) == []

    (small_disk / "filler").unlink()
    assert_resumes(study, stored(study))
