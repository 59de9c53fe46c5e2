"""Workloads' sums, and speed-ups along an axis."""

import pytest

from benchmarks.invented import invent
from layermark.analysis.breakdown import breakdowns
from layermark.analysis.contrasts import contrasts
from layermark.analysis.counters import with_counters
from layermark.analysis.folder import Results
from layermark.analysis.narrowing import narrowed
from layermark.analysis.result_set import ResultSet
from layermark.config.yaml_nodes import Node
from layermark.measure.counters_ncu import METRICS
from layermark.workloads.sources import read_source
from tests.analysis.made_up import row

TABLES = {
    "a/net.csv": "type,name,c,count\nsoftmax,s,10,3\nbypass,b,10,1\n",
    "b/net.csv": "type,name,c,count,n,precision\nsoftmax,t,10,5,,\nbypass,fixed,20,2,7,bf16\n",
}


@pytest.fixture
def surveyed(tmp_path):
    for name, text in TABLES.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    return lambda config: ResultSet.read([invent(tmp_path, f"backends: onednn\n{config}")])


def result_set_of(rows, ceilings=(), counters=()):
    return ResultSet({"here": Results(rows, (), ceilings, counters=counters)})


def test_workloads_that_share_a_case_and_a_name_keep_their_own_counts(surveyed):
    result_set = surveyed(
        "modes: forward\nbatch_sizes: [1, 4]\nlayers: [{file: [a/net.csv, b/net.csv]}]"
    )
    found = {
        (each.workload, each.batch_size): [(p.name, p.calls, p.row["n"]) for p in each.parts]
        for each in breakdowns(result_set)
    }
    assert found == {
        **{("net", n): [("s", 3, n), ("b", 1, n)] for n in (1, 4)},
        **{("net #2", n): [("t", 5, n), ("fixed", 2, 7)] for n in (1, 4)},
    }
    first = breakdowns(result_set)[0]
    softmax, bypass = (own["median_us"] for own in first.rows)
    assert first.by_kind() == {"softmax": 3 * softmax, "bypass": bypass}


def test_inference_is_not_added_to_training_nor_one_algorithm_to_another(surveyed):
    config = "modes: [inference, forward, backward]\nalgorithm: [fastest, heuristic, all]\n"
    found = breakdowns(surveyed(config + "layers: [{suite: alexnet, run_mode: composed}]"))
    calls = {each.step: (sum(p.calls for p in each.parts), len(each.wholes)) for each in found}
    assert calls == {"inference": (21, 1), "training": (21 + 20 + 8, 2)}
    assert {own["implementation"] for each in found for own in each.rows} == {"invented_kernel_0"}


def test_a_network_that_lacks_a_pass_of_the_sum_does_not_stand_for_it(surveyed):
    config = "modes: [forward, backward_data]\nlayers: [{suite: alexnet, run_mode: composed}]"
    assert [each.wholes for each in breakdowns(surveyed(config))] == [()]


def test_what_could_not_be_read_is_counted(surveyed):
    (found,) = breakdowns(surveyed("modes: inference\nlayers: [bert_base]"))
    assert found.incomplete.startswith("Incomplete: ")
    assert found.skipped.total() == sum(each.times for each in read_source("bert_base").skipped)


PRODUCT, COPY = "fully_connected n=1000 c=1000 num_output=500", "bypass n=1000 c=1250"


def test_a_contrast_holds_all_else_equal_and_its_mean_only_shared_cases():
    rows = [row(8.0), row(2.0, precision="bf16"), row(1.0, precision="bf16", threads=1)]
    rows += [row(9.0, COPY), row("unsupported", COPY, precision="bf16")]
    (contrast,) = contrasts(result_set_of(rows), "precision", None)
    assert (contrast.base, contrast.subject, len(contrast.pairs)) == ("f32", "bf16", 2)
    assert contrast.mean.ratio == pytest.approx(4)


def test_a_contrast_names_what_its_sides_do_not_share_and_keeps_a_lone_case():
    rows = [row(8.0, backend="cudnn", device="gpu", cache="cold", threads=None)]
    rows += [rows[0] | row(1.0, COPY, "cudnn", device="gpu", cache="cold", threads=None)]
    found = contrasts(result_set_of([*rows, row(32.0, threads=1), row(16.0)]), "contender", None)
    assert [(each.subject, each.base, each.mean.ratio, len(each.pairs)) for each in found] == [
        ("onednn hot threads=1", "cudnn cold", pytest.approx(0.25), 2),
        ("onednn hot threads=2", "cudnn cold", pytest.approx(0.5), 2),
    ]


def test_the_heuristic_is_set_against_the_best_of_all():
    rows = [row(t, algorithm="all") | {"implementation": f"k{t}"} for t in (9.0, 4.0)]
    (found,) = contrasts(result_set_of([*rows, row(8.0, algorithm="heuristic")]), "algorithm", None)
    assert (found.value, found.mean.ratio) == ("heuristic", pytest.approx(0.5))


def test_layers_that_differ_only_in_their_batch_keep_their_own_names():
    named = [("decode", 1), ("prefill", 512), ("prefill", 1024), ("x" * 40 + "1" + "x" * 40, 2)]
    named.append(("x" * 40 + "2" + "x" * 40, 3))
    rows = [row(1.0, f"softmax n={n} c=9") | {"name": name} for name, n in named]
    labels = [each["label"] for each in result_set_of(rows).rows]
    assert labels[:3] == ["decode", "prefill", "prefill"] and labels[3] != labels[4]


def test_a_swept_precision_names_the_sum_though_a_layer_states_its_own(surveyed):
    found = breakdowns(surveyed("modes: forward\nprecisions: [f32, f16]\nlayers: [b/net.csv]"))
    assert [each.setup for each in found] == ["onednn f32", "onednn f16"]


@pytest.mark.parametrize(
    ("only", "kernels", "gaps"),
    [
        ("algorithm: heuristic", {"0", "2"}, 0),
        ("layer: pooling", {"0"}, 16),
    ],
)
def test_a_sum_knows_what_a_filter_took_from_it(surveyed, only, kernels, gaps):
    config = "modes: inference\nalgorithm: [fastest, heuristic]\nbatch_sizes: 1\nlayers: [alexnet]"
    (found,) = breakdowns(narrowed(surveyed(config), Node.parse(only, "").mapping()))
    assert {own["implementation"][-1] for own in found.rows} == kernels
    assert (len(found.gaps), len(found.parts)) == (gaps, 19 - gaps)


def test_a_calls_launches_count_by_their_duration():
    timed = row(8.0)
    launches = [
        timed | dict.fromkeys(METRICS) | {"duration_us": duration, "l2_hit_pct": hits}
        for duration, hits in ((3.0, 100.0), (1.0, 20.0), (9.0, None))
    ]
    (found,) = with_counters(result_set_of([timed, row(1.0, COPY)], counters=launches))
    assert (found["l2_hit_pct"], found["ipc"]) == (80, None)
