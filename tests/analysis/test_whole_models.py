"""The rules for whole models, and a language model's bounds."""

import io
import json
from dataclasses import replace

import pytest

from benchmarks.invented import invent
from layermark.analysis.breakdown import breakdowns
from layermark.analysis.generation import token_bounds
from layermark.analysis.race import Race
from layermark.analysis.result_set import ResultSet
from layermark.config import matrix
from layermark.core.result import Result, Status
from layermark.core.schedule import Schedule
from layermark.pipeline.direct import BenchRequest, measuring
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.item import FigureOptions
from layermark.report.terminal import Summary
from layermark.store.records import from_run, to_run
from tests.workloads.test_huggingface import SMALL, SMOL

TABLE = "type,name,c,num_output\nfully_connected,fc,32,16\nsoftmax,s,16,\n"


@pytest.fixture(autouse=True)
def known_cache(monkeypatch):
    monkeypatch.setattr(matrix, "cache_bytes", lambda is_here: 32 << 20)


def written(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def cold_layers(source, **flags):
    request = BenchRequest([source], {"backend": ["onednn"], **flags}, dims={"prompt": 2048})
    runs = request.matrix().items()
    return {item.name for run, items in runs for item in items if run.options.cache == "cold"}


def test_weights_past_the_cache_are_cold_unless_the_user_says_otherwise(tmp_path):
    large = written(tmp_path / "config.json", SMOL)
    products = {"query", "key", "value", "output", "up", "gate", "down", "logits"}
    assert cold_layers(large) == {*products, "attention"}
    assert cold_layers(large, cache=["hot"]) == set()
    assert cold_layers(large, backend=["onednn cache=hot"]) == set()
    fitting = SMOL | {"num_hidden_layers": 1, "vocab_size": 1000}
    assert cold_layers(written(tmp_path / "small.json", fitting)) == set()
    assert cold_layers("vgg16")
    assert not cold_layers("mobilenet_v2") | cold_layers("deepbench_conv")


def test_a_library_flushes_as_a_users_kernel_must_that_it_runs_against(tmp_path):
    kernel = written(tmp_path / "mine.py", "def product(x, w): ...") + ":product"
    layer, flags = (
        "fully_connected n=1 c=256 num_output=256",
        {"cache": ["cold"], "mode": ["forward"]},
    )
    for backends, rotates in ((["onednn"], {True}), (["onednn", kernel], {False})):
        runs = BenchRequest([layer], flags | {"backend": backends}).matrix()
        assert {to_run(from_run(run)).rotates for run in runs} == rotates


def test_a_layer_without_int8_is_measured_and_summed_in_the_next_wider_precision(tmp_path):
    flags = {"backend": ["numpy"], "precision": ["int8"], "mode": ["inference"]}
    request = BenchRequest([written(tmp_path / "net.csv", TABLE)], flags)
    results = request.measure(Schedule(rounds=1, timed=False), print)
    assert [(r["name"], r["precision"], r["status"], r["flags"]) for r in results.rows] == [
        ("fc", "int8", "ok", ""),
        ("s", "int8", "unsupported", ""),
        ("s", "bf16", "ok", "widened"),
    ]
    (total,) = breakdowns(ResultSet({"": results}))
    assert total.total_us == sum(row["median_us"] or 0 for row in results.rows)
    assert not total.incomplete
    assert total.caveats()[0].endswith("of the sum is in bf16, for lack of int8: softmax.")


def test_a_race_takes_the_wider_row_and_a_layer_that_no_precision_has_stays_a_gap(tmp_path):
    source = written(tmp_path / "net.csv", f"{TABLE}bypass,b,4,\n")
    rivals = ["numpy", "numpy precision=int8"]
    request = BenchRequest([source], {"mode": ["inference"]}, rivals=rivals)
    with measuring(request.matrix(), {}) as measurement:
        for run in list(measurement.matrix) * 3:
            for variant in measurement.store.variants(run):
                case, is_rival = variant.case, variant.contender.options
                has = {"fully_connected": "int8", "softmax": "f32"}.get(case.layer.kind)
                ok = Result(Status.OK, rounds=((1.0 if is_rival else 2.0,),))
                lacks = is_rival and case.precision != has
                measurement.store.save(variant, Result(Status.UNSUPPORTED) if lacks else ok)
        (duel,) = Race.of(replace(measurement.results(), usage=request.usage())).duels
    assert (duel.total["old_us"], duel.total["new_us"]) == (4, 2)
    assert "leaves out 1 of 3 cases" in duel.gaps[0]
    assert duel.gaps[1].endswith("lacks int8 for 1 of its cases, and runs them in f32.")


def test_the_bounds_follow_from_the_sums_and_the_bandwidth(tmp_path):
    model = written(tmp_path / "smol.json", SMOL)
    entry = f"{{file: '{model}', dims: {{prompt: 16, context: [100, 400]}}}}"
    config = f"backends: onednn\nbatch_sizes: [1, 4]\nlayers: [{entry}]"
    result_set = ResultSet.read([invent(tmp_path, config)])
    bounds = {(b.breakdown.workload, b.batch_size): b for b in token_bounds(result_set)}
    names = ("prefill", "decode context=100", "decode context=400")
    assert list(bounds) == [(name, batch) for name in names for batch in (1, 4)]

    step = bounds["decode context=400", 4]
    assert {row["cache"] for row in step.breakdown.rows} == {"hot", "cold"}
    read = 4 * (134_515_008 + 4 * 576 + 4 * 2 * 30 * 192 * 400)
    assert step.memory_us == pytest.approx(read / step.gb_per_s / 1e3)
    rate = 4e6 / sum(part.calls * part.row["median_us"] for part in step.breakdown.parts)
    assert step.columns["layers_tokens_per_s"] == pytest.approx(rate)

    Summary(result_set, text := io.StringIO()).print()
    assert f"Decoding (context 400): at most {rate:.3g} tokens a second over" in text.getvalue()
    assert text.getvalue().count("Time to the first token (prompt 16): at least") == 2
    plot = REPORT_ITEMS["generation"](result_set, FigureOptions())
    by_batch = plot.figure.axes[3].lines[0]
    assert (list(by_batch.get_xdata()), by_batch.get_ydata()[1]) == ([1, 4], pytest.approx(rate))


def test_two_models_are_told_apart_by_name(tmp_path):
    config = SMALL | {"model_type": "llama"}
    request = BenchRequest([written(tmp_path / f"{name}.json", config) for name in "ab"], {})
    names = [entry.workload for entry in request.entries]
    assert names == ["a prefill", "a decode", "b prefill", "b decode"]
