"""Who may measure when, and on what."""

import json

from layermark.devices.host import usable_cores
from tests.cuda.host_double import double_environment
from tests.study import rows_of

LISTS_A_GPU = "echo 'GPU 0: a card (UUID: GPU-0)'"


def overlapping(events):
    """The sets of workers' devices that were ever in use together."""
    busy, seen = {}, set()
    for event in events:
        busy[event["supervisor"]] = event["worker"] if event["event"] == "begin" else None
        seen.add(tuple(sorted(device for device in busy.values() if device is not None)))
    return seen - {()}


def test_two_commands_take_turns_on_the_cpu(study):
    layers = [f"softmax n=2 c={c}" for c in range(2, 6)]
    arguments = ("bench", *layers, "--backend", "numpy", "--rounds", "1")
    processes = [study.start(*arguments) for _ in range(2)]
    for process in processes:
        assert "8 ok" in process.communicate(timeout=120)[0]
    assert overlapping(study.events()) == {(0,)}


def test_binding_threads_costs_no_cores(study, onednn):
    study.add_variables(OMP_PROC_BIND="true")
    libraries = {"onednn": onednn.libraries["onednn"].path}
    study.configure([2], backends="onednn", libraries=libraries, ceilings=False)
    study.tabulate()
    (stack,) = json.loads((study.results / "machine.json").read_text())["stacks"]
    assert (stack["device"]["cores"], stack["variables"]["OMP_PROC_BIND"]) == (
        usable_cores(),
        "true",
    )
    assert "oversubscribed" not in study.rows()[0]["flags"]


def test_two_gpus_are_used_side_by_side_and_each_by_one_job(study, tmp_path_factory):
    study.add_variables(**double_environment(tmp_path_factory))
    study.add_program("nvidia-smi", LISTS_A_GPU)
    study.configure(range(2, 6), backends=["auto", "cupy"], timeout=120, ceilings=False)
    study.plant(dict.fromkeys("2345", "waits_for_a_second_gpu"))
    study.tabulate("--cores", "8", "--max-threads", "1")  # all four jobs start at once
    assert overlapping(study.events()) - {(0,), (1,)} == {(0, 1)}
    rows = [(row["backend"], row["status"], row["cache"]) for row in study.rows()]
    assert rows == [("cudnn", "ok", "cold"), ("cupy", "ok", "cold")] * 4
    stacks = json.loads((study.results / "machine.json").read_text())["stacks"]
    assert stacks[0]["libraries"]["cudnn"]["path"].endswith("libhostdouble.so")


def test_a_gpu_without_its_libraries_is_answered_with_how_to_get_them(study):
    study.add_program("nvidia-smi", LISTS_A_GPU)
    (study.folder / "bin/cupy.py").write_text("raise ImportError('no CuPy here')")
    study.add_variables(PYTHONPATH=study.folder / "bin", LAYERMARK_ONEDNN_LIBRARY="absent.so")
    study.configure([2], backends="auto")
    printed = study.tabulate()
    assert "there is an NVIDIA GPU" in printed
    assert "pip install '.[cuda13]'" in printed
    assert [(row["backend"], row["status"]) for row in study.rows()] == [("numpy", "ok")]


def test_after_a_cuda_fault_the_other_cases_run_in_a_new_worker(study, tmp_path_factory):
    study.add_variables(**double_environment(tmp_path_factory))
    study.plant(dict.fromkeys("35", "cuda_fault"))
    layers = [f"softmax n=2 c={c}" for c in range(2, 7)]
    flags = ("--backend=cudnn", "--mode=forward", "--rounds=1", "--csv")
    rows = rows_of(study.layermark("bench", *layers, *flags, status=1)[0])
    assert [row["status"] for row in rows] == ["ok", "error", "ok", "error", "ok"]
    assert "illegal address" in rows[1]["reason"]
