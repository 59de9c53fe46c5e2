"""Roofs, and what could be won back."""

import pytest

from layermark.analysis.folder import Results
from layermark.analysis.headroom import headroom_by_workload
from layermark.analysis.narrowing import narrowed
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.summary import describe_ceiling
from layermark.config.ceilings import ceiling_matrix
from layermark.config.yaml_nodes import Node
from layermark.pipeline.direct import BenchRequest
from tests.analysis.made_up import row

PRODUCT, COPY = "fully_connected n=1000 c=1000 num_output=500", "bypass n=1000 c=1250"
CONVOLUTION = "convolution n=1 c=500 h=10 w=10 num_output=1000 kernel_size=3 pad=1"  # 0.9 GFLOP
# 1 TFLOP/s and 100 GB/s
CEILINGS = [row([1000.0, 4000.0], PRODUCT), row([100.0, 200.0], COPY) | {"name": "copy"}]

CACHES = [
    {"level": 2, "bytes": 500_000, "shared_by": 1, "count": 8},
    {"level": 3, "bytes": 4_000_000, "shared_by": 8, "count": 1},
]


def result_set_of(rows, ceilings, **device):
    stack = {"contender": "onednn", "asked_device": "cpu", "device": device}
    return ResultSet({"here": Results(rows, [stack], ceilings)})


def copy(megabytes, gb_per_s, **options):
    return row(1e3 * megabytes / gb_per_s, f"bypass n={int(1000 * megabytes)} c=125", **options)


def test_the_roof_is_the_best_sample_on_that_device_in_that_precision():
    slower = row(9000.0, PRODUCT, backend="numpy")
    rows = [row(4000.0, PRODUCT), row(125.0, COPY), row(1.0, precision="bf16"), row(1.0, threads=1)]
    result_set = result_set_of(rows, [slower, *CEILINGS])
    roofs = Roofs(result_set)
    assert roofs.over(result_set.rows[0]) == (1, 100, "memory")
    assert list(map(roofs.share_of, result_set.rows)) == [0.25, 0.8, None, None]


def test_headroom_is_ranked_over_all_calls_and_a_rival_must_be_clearly_faster():
    rows = [row(4000.0, PRODUCT), row(500.0, COPY) | {"count": 10}]
    rivals = [
        row(2000.0, PRODUCT, "numpy"),
        row(499.0, COPY, "numpy"),
        row(200.0, COPY, cache="cold"),
    ]
    ranked = headroom_by_workload(result_set_of(rows + rivals, CEILINGS))[
        "the layers on onednn hot"
    ]
    found = [(each.part.row["layer"], each.to_roof_us, each.to_rival_us) for each in ranked]
    assert found == [("bypass", 4000, 0), ("fully_connected", 3000, 2000)]


def test_hot_data_has_the_roof_of_the_cache_that_holds_it_and_a_faster_row_raises_that_alone():
    small = [copy(0.5, 396), copy(2, 198), copy(8, 150)]
    rows = [copy(1, 200), copy(3, 100), copy(4, 250), copy(6, 50), copy(1, 50, cache="cold")]
    result_set = result_set_of(rows, CEILINGS + small, caches=CACHES)
    roofs = [Roofs(result_set).over(each) for each in result_set.rows]
    assert [(roof.level, round(roof.gb_per_s)) for roof in roofs] == [
        *(("L2", 400), ("L3", 250), ("L3", 250), ("memory", 100), ("memory", 100))
    ]


def test_a_filter_does_not_lower_the_roof():
    whole = result_set_of([copy(1, 400), copy(2, 100)], CEILINGS)
    part = narrowed(whole, Node.parse("batch_size: 2000", "").mapping())
    assert list(map(Roofs(part).share_of, part.rows)) == [0.25]


def test_an_older_folder_has_one_cache_and_a_row_at_its_roof_stays_in_the_headroom():
    result_set = result_set_of([copy(1, 400), copy(2, 100)], CEILINGS, cache_bytes=4_000_000)
    (ranked,) = headroom_by_workload(result_set).values()
    assert [each.share_of_roof for each in ranked] == [0.25, 1]


@pytest.mark.parametrize(
    ("kernel", "roof", "why"),
    [
        ("jit:avx512_core", 2 * (28 / 30) ** 2, "padding"),
        ("WINOGRAD_NONFUSED", 1, "Winograd and FFT"),
        ("eng4", 1, "does not name its algorithm"),
    ],
)
def test_a_convolution_raises_the_roof_by_what_its_algorithm_does_not_explain(kernel, roof, why):
    result_set = result_set_of([row(450.0, CONVOLUTION) | {"implementation": kernel}], CEILINGS)
    roofs, (own,) = Roofs(result_set), result_set.rows
    assert roofs.over(own).tflops == pytest.approx(roof)
    assert why in roofs.why_above(own)


def test_a_ceiling_from_a_busy_machine_is_flagged_and_a_faster_row_discredits_it():
    busy = CEILINGS[0] | {"flags": "contended", "name": "matrix product"}
    result_set = result_set_of([row(200.0, PRODUCT)], [busy, CEILINGS[1]])
    roofs = Roofs(result_set)
    assert (roofs.share_of(result_set.rows[0]), roofs.why_above(result_set.rows[0])) == (1, "")
    flagged, discredited = roofs.doubts()
    assert "busy machine" in flagged and "busy machine" in describe_ceiling(busy)
    assert "only 1 TFLOP/s" in discredited and "5 TFLOP/s" in discredited


@pytest.mark.parametrize(("disturbed", "advised"), [(0, 20), (2, 18), (3, 0)])
def test_a_disturbed_row_gets_no_advice_and_a_busy_machine_none_at_all(disturbed, advised):
    rows = [copy(n + 1, 10) | {"flags": "contended" * (n < disturbed)} for n in range(20)]
    assert sum(map(len, headroom_by_workload(result_set_of(rows, CEILINGS)).values())) == advised


@pytest.mark.parametrize(("cache", "sizes"), [("hot", [1 << 18, 1 << 20, 1 << 22]), ("cold", [])])
def test_small_copies_are_measured_only_as_far_as_hot_runs_need_them(cache, sizes):
    flags = {"backend": ["onednn"], "cache": [cache]}
    runs = ceiling_matrix(BenchRequest(["bypass n=3 c=100000"], flags).matrix(), None)
    assert [run.case.least_bytes for run in runs][2:] == sizes
