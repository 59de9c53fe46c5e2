"""Predictions, accounts and verdicts, from invented times."""

import io
import math
import time
from dataclasses import replace

import pytest

from layermark.analysis.accounting import Account
from layermark.analysis.advice import Advice, Criteria, Finding
from layermark.analysis.speedup import Speedup
from layermark.core.axes import Layout, Precision
from layermark.measure.pairing import heats
from layermark.pipeline.advise.advisor import _Advisor
from layermark.pipeline.advise.changes import Change, combinations
from layermark.pipeline.advise.effects import Effect, Step, has_images, rewritten
from layermark.pipeline.advise.layers import Layers
from layermark.pipeline.advise.prediction import Predictor
from layermark.pipeline.advise.runners import Runners
from layermark.report.whole_model import print_account, print_advice
from layermark.runtimes.recipe import ProfileEntry

# convolution, batchnorm, activation, convolution, fully_connected
STEPS_US = (400, 100, 10, 300, 90)


@pytest.fixture
def predictor(net):
    layers = Layers.in_runtime(replace(net(), axes={"device": ("cpu",), "threads": (2,)}))
    return Predictor(layers.steps, STEPS_US, 40, 60, 2, layers.contender, layers.options)


def speedup(predictor, effect, time_of):
    runs = predictor.runs(effect)
    return predictor.speedup(effect, {run: us for run in runs if (us := time_of(run.case))})


def test_each_layer_is_scaled_by_its_own_ratio_and_the_rest_stays(predictor):
    def time_of(case):
        return 200 if (case.layer.kind, case.precision) == ("convolution", "bf16") else 400

    assert speedup(predictor, Effect(Precision.BF16), time_of) == pytest.approx(1000 / 650)
    assert speedup(predictor, Effect(folds_batchnorm=True), time_of) == pytest.approx(1000 / 900)


@pytest.mark.parametrize(
    "effect", [Effect(Precision.BF16), Effect(threads=1), Effect(examples=4), Effect(tile=16)]
)
def test_every_changed_layer_takes_turns_with_the_layer_as_it_is(predictor, effect):
    runs = predictor.runs(effect)
    found = heats(runs, runs)
    assert [len({runs[run] for run in heat}) for heat in found] == [1] * (len(runs) // 2)


def test_time_that_a_kernel_does_not_explain_follows_the_bytes(predictor):
    slow_relu = replace(predictor, steps_us=(0, 0, 900, 0, 0))
    gain = speedup(
        slow_relu, Effect(Precision.BF16), lambda c: 150 if c.precision == "bf16" else 50
    )
    assert gain == pytest.approx(1000 / (100 * 3 + 800 / 2 + 100))


def test_a_layout_is_not_tried_where_convolutions_do_little_of_the_work(predictor):
    *others, (item, cases) = predictor.steps
    assert has_images(predictor.steps)
    assert not has_images([*others, Step(replace(item, count=1000), cases)])


def test_a_layout_pays_for_its_conversions(predictor):
    effect = Effect(layout=Layout.NHWC)
    cases, conversions = rewritten(predictor.steps, effect, 2)
    assert [own[0].layout for own in cases] == ["nhwc"] * 4 + ["nchw"]
    assert conversions[0].layer.input_shape == (2, 3, 8, 8)
    free, costly = (
        speedup(predictor, effect, lambda case, t=t: t if case.layer.kind == "bypass" else 10)
        for t in (1e-9, 250)
    )
    assert (free, costly <= 0.8) == (pytest.approx(1), True)


def test_autocast_converts_every_weight_and_only_the_first_input(predictor):
    _, casts = rewritten(predictor.steps, Effect(Precision.BF16, is_mixed=True), 2)
    assert [case.layer.c for case in casts] == [2 * 3 * 64, 20 * 3 * 9, 32 * 20 * 9, 512 * 16]


def test_a_larger_batch_shares_only_the_overhead(predictor):
    gain = speedup(predictor, Effect(examples=4), lambda case: 200 * case.layer.n)
    assert gain == pytest.approx(4 * 1000 / (4 * 940 + 60))


def test_channels_are_rounded_up_but_not_an_images_colours(predictor):
    cases, _ = rewritten(predictor.steps, Effect(tile=16), 2)
    assert [(cases[at][0].layer.c, cases[at][0].layer.num_output) for at in (0, 3)] == [
        (3, 32),
        (32, 32),
    ]


def test_without_the_layers_that_matter_there_is_no_prediction(predictor):
    assert (
        speedup(predictor, Effect(Precision.BF16), lambda c: c.layer.kind != "convolution") is None
    )


@pytest.mark.parametrize(
    ("predicted", "combined"),
    [
        ({"fusion": 1.03, "precision": 1.5, "batch": 2}, ["fusion + precision"]),
        ({"precision": 1.5, "layout": 0.9, "threads": 0.7}, ["precision + layout"]),
        ({"fusion": 1.3, "precision": 1.01, "layout": 0.9}, []),
    ],
)
def test_changes_that_help_are_combined_and_a_layout_gets_a_second_chance(predicted, combined):
    changes = {Change(name, (name,), None): speedup for name, speedup in predicted.items()}
    assert [each.name for each in combinations(changes)] == combined


def test_a_combination_is_not_recommended_beside_a_part_of_it_that_is_as_fast():
    a, b = (Change(name, (name,), None) for name in "ab")
    gains = {a: 1.3, b: 1.1, a + b: 1.2}
    findings = {
        change: replace(PROVEN, change=change.name, measured=Speedup(gain, 1.05, 2))
        for change, gain in gains.items()
    }
    _Advisor(None, Criteria(5), 0, print, findings)._note_better_parts()
    assert [each.better_part for each in findings.values()] == ["", "", "a"]


def raced(*times):
    cells = ";".join(map(str, times))
    return {"median_us": times[0], "rounds": len(times), "pairing": "race-1", "paired_us": cells}


def test_a_change_leaves_the_race_once_it_is_proven_or_unlikely():
    rows = {
        "plain": raced(100, 100, 100, 100),
        "proven": raced(50, 51, 50, 49),
        "likely": raced(80, 95, 70, 90),
        "vague": raced(20, 24, 20, 17),
        "unlikely": raced(80, 120, 100, 105),
        "broken": {"median_us": None},
    }
    now = time.monotonic()
    runners = Runners("plain", list(rows)[1:], Criteria(5), now + 1000, now - 1)
    assert runners.next_round(rows) == ["plain", "likely", "vague"]


@pytest.mark.parametrize(("seconds_left", "staying"), [(125, "-abc"), (95, "-ab"), (5, "-a")])
def test_the_last_changes_leave_a_race_that_is_too_slow_for_all(seconds_left, staying):
    now = time.monotonic()
    runners = Runners("-", "abc", Criteria(5), now + seconds_left, now - 40)
    assert runners.next_round(dict.fromkeys("-abc", raced(100))) == list(staying)


def test_an_account_counts_only_layers_that_have_a_time(net):
    items = net().items
    profile = {
        ProfileEntry(i.nodes[0].operator, i.nodes): t for i, t in zip(items, STEPS_US, strict=True)
    }
    profile[ProfileEntry("aten::cumsum", (("", "aten::cumsum"),))] = 100
    times = {"torch": [390, None, 10, 290, 90], "onednn": [200, None, 20, 280, None]}
    rounds = {name: [[us] if us else [] for us in own] for name, own in times.items()}
    account = Account("net", [1100], profile, items, rounds)
    assert account.coverage == pytest.approx(0.8)
    assert account.missing_us == {"aten::batch_norm": 100, "aten::cumsum": 100}
    assert [each[2:] for each in account.shortfalls] == [(400, 200, "onednn")]
    print_account(account, text := io.StringIO())
    assert "on torch sum to 71% of that. Incomplete" in text.getvalue()
    print_account(replace(account, is_busy=True), text := io.StringIO())
    assert "400 µs" not in text.getvalue()


def test_the_sum_of_layers_meets_the_same_slow_spells_as_the_model():
    layers = [[20 if spell == number else 10 for number in range(5)] for spell in range(5)]
    account = Account("net", [60] * 5, {}, [], {"torch": layers})
    assert account.share_of_whole("torch") == pytest.approx((1, 1, 1))


def test_nodes_that_do_no_work_are_counted_apart_but_not_as_covered(net):
    item, *_ = net().items
    idle, other = (ProfileEntry("Gather", ((name, "Gather"),)) for name in ("size", "lookup"))
    profile = {ProfileEntry("Conv", item.nodes): 90, idle: 4, other: 6}
    account = Account("net", [100], profile, [item], {"numpy": [[80]]}, workless=set(idle.nodes))
    assert (account.coverage, account.workless_share) == pytest.approx((0.9, 0.04))
    assert account.missing_us == {"Gather": 6}


PROVEN = Finding("bf16", "x = 1", 1.5, "layers", Speedup(1.4, 1.3, 1.5), 0.01)


@pytest.mark.parametrize(
    ("keys", "note", "is_open"),
    [
        ({"measured": Speedup(1.01, 0.99, 1.03)}, "no gain above 5%", False),
        ({"measured": Speedup(1.01, 0.8, 1.3)}, "no gain above 5%", True),
        ({"measured": Speedup(1.4, 0.9, 2)}, "before it was sure", True),
        ({"measured": Speedup(1.4)}, "before it was sure", True),
        ({"better_part": "bf16"}, "bf16 alone gains as much", False),
        ({"is_busy": True}, "too busy", True),
        ({"output_error": 0.2}, "the outputs move", False),
        ({"output_error": math.inf}, "not finite", False),
        ({"measured": None, "obstacle": "no time"}, "no time", True),
        ({"measured": None, "predicted": 1.02}, "no gain above --tolerance", False),
        ({"measured": None, "obstacle": "broke", "is_ruled_out": True}, "broke", False),
    ],
)
def test_only_what_the_race_confirms_is_recommended(keys, note, is_open):
    doubtful = replace(PROVEN, **{"change": "other", "predicted": 9} | keys)
    first, second = Advice("net", "", [doubtful, PROVEN], Criteria(5)).rows
    assert (first["change"], first["recommended"], second["recommended"]) == ("bf16", True, False)
    assert note in second["note"]
    print_advice(Advice("net", "", [doubtful], Criteria(5)), text := io.StringIO())
    assert ("Nothing is worth changing" in text.getvalue()) != is_open
