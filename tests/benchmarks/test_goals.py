"""The peer benchmark's ratios and verdicts, on made-up times."""

import pytest

from benchmarks.peers import races
from benchmarks.peers.cases import Batch
from benchmarks.peers.goals import (
    UNREACHED,
    Ratio,
    bandwidth_ratio,
    score_bandwidth,
    score_speed,
    score_timer,
    speed_ratio,
)
from benchmarks.peers.timer import in_turns
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.layers import parse_layer

CASE = Case(parse_layer("convolution n=1 c=1 h=3 w=3 num_output=1 kernel_size=1"), Mode.FORWARD)
# Each tensor has a million bytes.
BYPASS = Case(parse_layer("bypass n=1 c=250000"), Mode.FORWARD)
RELU = Case(parse_layer("activation n=1 c=250000"), Mode.FORWARD)
GRADIENT = Case(RELU.layer, Mode.BACKWARD_DATA)
LATE, FAILED = Ratio(CASE, gap=UNREACHED), Ratio(CASE, failure="wrong")


def timed(ours, peer):
    return Ratio(CASE).timed(ours, peer)


def row(backend, *rounds_us, case=CASE, status="ok", paired=None):
    medians = ";".join(map(str, rounds_us))
    times = {"round_medians_us": medians, "paired_us": medians if paired is None else paired}
    times |= {"median_us": rounds_us[0], "gb_per_s": case.least_bytes / rounds_us[0] / 1e3}
    names = {"case": case.id, "layer": case.layer.kind, "mode": case.mode, "backend": backend}
    rest = {"status": status, "reason": "why", "implementation": "", "flags": ""}
    return names | times | rest | {"rounds": len(rounds_us)}


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([timed(100, 100), timed(100, 110.3)], "met"),
        ([timed(100, 100), timed(100, 110.2)], "missed"),  # though its arithmetic mean is 1.051
        ([timed(102.9, 100), timed(100, 200)], "met"),
        ([timed(103.05, 100), timed(100, 200)], "missed"),
        ([timed(100, 200), FAILED], "missed"),
        ([timed(100, 200), LATE], "incomplete"),
        ([timed(100, 200), Ratio(CASE, gap="PyTorch is wrong")], "incomplete"),
        ([timed(200, 100), LATE], "missed"),
        ([], "incomplete"),
    ],
)
def test_speed(ratios, verdict):
    assert score_speed(ratios).verdict == verdict


def test_speed_states_its_figures_and_what_they_leave_out():
    score = score_speed([timed(2, 1), timed(1, 8), FAILED, LATE, LATE])
    assert score.figure == "mean 2.000x, worst 0.500x, 1 too slow"
    assert score.counts == {"cases": 2, "failed": 1, "without_peer": 0, "unreached": 2}


def test_the_round_that_picks_our_backend_does_not_score_it():
    rows = [row("torch", 10, 10, 10), row("cudnn", 5, 20, 20), row("cudnn_graph", 8, 8, 8)]
    ratio = speed_ratio(CASE, rows)
    assert (ratio.backend, ratio.speedup) == ("cudnn", pytest.approx(0.5))


@pytest.mark.parametrize(("paired", "speedup"), [("4;4", 3), ("4", 2), ("", 2)])
def test_paired_times_count_only_if_both_sides_took_turns_in_every_round(paired, speedup):
    rows = [row("torch", 10, 10, paired="12;12"), row("cudnn", 5, 5, paired=paired)]
    assert speed_ratio(CASE, rows).speedup == pytest.approx(speedup)


@pytest.mark.parametrize(
    ("rows", "failure", "gap"),
    [
        ([row("torch", 1, 1), row("cudnn", 1, status="crashed")], "cudnn is crashed: why", ""),
        ([row("torch", 1, status="wrong"), row("cudnn", 1, 1)], "", "PyTorch is wrong: why"),
        ([row("torch", 1), row("cudnn", 1)], "", UNREACHED),
        ([], "", UNREACHED),
    ],
)
def test_a_case_without_a_ratio_says_whose_fault_that_is(rows, failure, gap):
    ratio = speed_ratio(CASE, rows)
    assert (ratio.speedup, ratio.failure, ratio.gap) == (None, failure, gap)


@pytest.mark.parametrize(
    ("other", "verdict"),
    [
        (timed(102.9, 100), "met"),
        (timed(103.1, 100), "missed"),
        (timed(96.9, 100), "missed"),
        (timed(30, 19.9), "met"),
        (timed(10, 20), "missed"),
        (FAILED, "missed"),
        (LATE, "incomplete"),
    ],
)
def test_timer(other, verdict):
    assert score_timer([timed(97.1, 100), other]).verdict == verdict


def test_short_kernels_alone_prove_nothing():
    assert score_timer([timed(5, 5)]).verdict == "incomplete"


@pytest.mark.parametrize(
    ("bypass", "copy", "gradient", "shares", "verdict"),
    [
        (100, 100, 160, [1, 0.9375], "met"),
        (125, 100, 150, [0.8, 1], "missed"),  # our bypass is not its own measure
        (80, 100, 150, [1, 0.8], "missed"),  # but raises the bar if it is the best copy
        (100, 100, 75, [1, 2], "met"),  # which our activations never do
    ],
)
def test_bandwidth(bypass, copy, gradient, shares, verdict):
    rows = [row("cudnn", bypass, case=BYPASS), row("cudnn", gradient, case=GRADIENT)]
    rows += [row("torch", 500, case=BYPASS), row("torch", copy, case=RELU)]
    score = score_bandwidth([bandwidth_ratio(case, rows) for case in (BYPASS, GRADIENT)])
    assert [each.speedup for each in score.ratios] == pytest.approx(shares)
    assert score.verdict == verdict
    assert f"of {2000 / min(bypass, copy):.0f} GB/s" in score.figure


def test_turns_drop_the_warm_up_and_cancel_a_drift():
    readings = iter([1000, 0, *range(12)])
    assert in_turns(dict.fromkeys("ab", readings.__next__)) == {"a": 5.5, "b": 5.5}


@pytest.mark.parametrize("obeys", [True, False])
def test_our_backends_must_load_pytorchs_cudnn(monkeypatch, obeys):
    def probe(contender, _):
        own = contender.library if obeys else "/another/libcudnn.so.9"
        path = "/torch/libcudnn.so.9" if contender.backend == "torch" else own
        return {"libraries": {"cudnn": {"path": path}}}

    monkeypatch.setattr(races, "probe", probe)
    if obeys:
        assert [c.library for c in races.Field.on("gpu", ()).ours] == ["/torch/libcudnn.so.9"] * 2
    else:
        with pytest.raises(Unavailable, match="one cuDNN, but cudnn has /another"):
            races.Field.on("gpu", ())


def test_a_later_call_races_only_the_batches_that_were_not_finished(monkeypatch, tmp_path):
    now, raced = [0], []

    def race(layer, out, **_):
        out.mkdir(parents=True, exist_ok=True)
        raced.append(parse_layer(layer).n)
        now[0] += 10

    monkeypatch.setattr(races.api, "race", race)
    monkeypatch.setattr(races, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    axes = ([Mode.FORWARD], CASE.precision, CASE.layout)
    batches = [Batch([CASE.layer.with_batch(n)], *axes) for n in (1, 2, 3)]
    finished = []
    for seconds in (15, 100):
        call = races.Races(races.Field("cpu", [Contender("onednn")]), tmp_path, 2, now[0] + seconds)
        call.rows(batches)
        finished.append(call.is_finished)
    assert (raced, finished) == ([1, 2, 2, 3], [False, True])
