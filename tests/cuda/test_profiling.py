"""`bench --profile`: what the NVTX range holds, and what the command says."""

import json
from dataclasses import replace

import pytest

from layermark.backends import backend_type
from layermark.core.errors import BadInput
from layermark.core.result import Status
from layermark.measure.round import profile_round
from layermark.pipeline.direct import BenchRequest
from layermark.pipeline.profiling import only_run
from layermark.store import locks
from tests.cuda.host_double import double_environment
from tests.cuda.test_search import LAYER, WINOGRAD

NETWORK = f"network {LAYER} | activation | softmax"


def the_run(*sources, **flags):
    flags = {"backend": "cudnn", "mode": "forward"} | flags
    return only_run(
        BenchRequest(sources, {name: v.split(",") for name, v in flags.items()}).matrix()
    )


@pytest.fixture
def profile(machine, monkeypatch):
    """The result, and the queue of work with each call of a kernel in it by name."""
    cudnn = backend_type("cudnn")()
    prepare = cudnn.prepare

    def noting(request):
        kernel = prepare(request)

        def run():
            machine.queued.append(f"{request.case.layer.kind} {kernel.implementation}")
            kernel.run()

        return replace(kernel, run=run)

    monkeypatch.setattr(cudnn, "prepare", noting)
    return lambda run: (profile_round(cudnn, run), list(machine.queued))


@pytest.mark.parametrize(("cache", "before"), [("cold", "memset"), ("hot", "convolution winograd")])
def test_the_range_holds_one_call_and_the_cache_is_set_before_it(profile, cache, before):
    run = the_run(LAYER, cache=cache)
    result, work = profile(run)
    assert result.status is Status.OK
    assert work[work.index(f"push {run.id}") - 2 :] == [
        *(before, "synchronize", f"push {run.id}", "push layermark"),
        *("convolution winograd", "synchronize", "pop layermark", f"pop {run.id}"),
    ]


def marked(work):
    assert work.count("push layermark") == 1
    return work[work.index("push layermark") + 1 : work.index("pop layermark") - 1]


def test_a_wrong_candidate_stays_out_of_the_range(profile, machine):
    machine.switch("faulty_algorithm").value = WINOGRAD
    result, work = profile(the_run(LAYER))
    assert "faster_was_wrong" in result.flags
    assert marked(work) == ["convolution winograd_nonfused"]


@pytest.mark.parametrize("source", [LAYER, NETWORK])
def test_without_a_correct_kernel_there_is_no_range(profile, machine, source):
    machine.switch("faulty_algorithm").value = WINOGRAD
    result, work = profile(the_run(source, algorithm="winograd"))
    assert (result.status, "push layermark" in work) == (Status.WRONG, False)


def test_a_network_is_one_sequence(profile):
    _, work = profile(the_run(NETWORK))
    assert [call.split()[0] for call in marked(work)] == ["convolution", "activation", "softmax"]


def test_a_fused_layer_is_one_run():
    assert "fuse=relu" in str(the_run(f"{LAYER} fuse=relu").case.layer)


@pytest.mark.parametrize(
    ("sources", "flags", "expected"),
    [
        ([LAYER], {"mode": "backward"}, "the arguments give 2; narrow --mode$"),
        ([NETWORK], {"batch_size": "1,2", "cache": "hot,cold"}, "4; narrow --batch-size, --cache$"),
        ([LAYER, f"{LAYER} fuse=relu"], {}, "2; narrow SOURCE to one layer$"),
        ([LAYER], {"algorithm": "all"}, "one algorithm, not all"),
        ([NETWORK], {"algorithm": "all"}, "one algorithm, not all"),
    ],
)
def test_more_than_one_run_is_refused(sources, flags, expected):
    with pytest.raises(BadInput, match=expected):
        the_run(*sources, **flags)


def test_the_command_waits_for_its_card_and_prints_no_time(study, tmp_path_factory):
    ranges = study.folder / "ranges"
    study.add_variables(**double_environment(tmp_path_factory), RANGES_FILE=ranges)
    with locks.any_gpu({"FFFF:01:00.0": 1}, print):
        process = study.start("bench", LAYER, "--backend=cudnn", "--device=gpu:1", "--profile")
        assert process.stderr.readline() == "cudnn: waiting for the gpu:1\n"
    output, errors = process.communicate(timeout=120)
    run = the_run(LAYER, device="gpu:1")
    assert (process.returncode, errors) == (0, "")
    assert output.splitlines() == [
        f"{run.case.id} on cudnn",
        "implementation: winograd",
        "ok, verified",
        "One call is in the NVTX range layermark.",
    ]
    assert json.loads(ranges.read_text().splitlines()[0]) == [run.id, "layermark"]
    assert {event["worker"] for event in study.events()} == {1}


def test_on_a_cpu_there_is_no_range_and_the_status_is_that_of_bench(study):
    arguments = ("bench", "softmax n=2 c=3", "--backend=numpy", "--profile")
    assert "ok, verified\nOnly a GPU has an NVTX range" in study.layermark(*arguments)[0]
    assert "no rows for --csv" in study.layermark(*arguments, "--csv", status=2)[1]
    study.plant({"3": "wrong"})
    assert "\nwrong: " in study.layermark(*arguments, status=1)[0]
