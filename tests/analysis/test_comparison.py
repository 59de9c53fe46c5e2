import random
import re
import statistics

import pytest

from layermark.analysis.comparison import Comparison
from layermark.analysis.folder import Results
from layermark.api import compare
from tests.analysis.made_up import JITTER, row
from tests.analysis.test_stored import FORMAT_2
from tests.study import CHECKOUT, rows_of

PUBLISHED = [CHECKOUT / f"results/published/xeon-onednn-{v}" for v in ("3.2", "3.13")]


def layer(channels):
    return f"softmax n=1 c={channels}"


def compared(old, new, *columns):
    rows = Comparison(Results(old, ()), Results(new, ())).rows
    return [tuple(each[column] for column in columns) for each in rows]


def stack(version, **variables):
    placement = {
        "backend": "onednn",
        "contender": "onednn",
        "asked_device": "cpu",
        "device": {"name": "a CPU"},
    }
    return placement | {"libraries": {"onednn": {"version": version}}, "variables": variables}


def test_each_case_has_a_speedup_and_a_verdict():
    old = [row(100.0, layer(c)) for c in (1, 2, 3, 4, 5, 6)]
    new = [row(50.0, layer(1)), row(200.0, layer(2)), row(101.0, layer(3))]
    new += [row([60.0, 80.0, 100.0, 120.0, 150.0], layer(4)), row("wrong", layer(5))]
    assert compared(
        old, [*new, row(1.0, layer(7))], "speedup", "verdict", "old_us", "new_status"
    ) == [
        (2, "faster", 100, "ok"),
        (0.5, "slower", 100, "ok"),
        (pytest.approx(100 / 101), "same", 100, "ok"),
        (1, "inconclusive", 100, "ok"),
        (None, "missing", 100, "wrong"),
        (None, "missing", None, "ok"),
        (None, "missing", 100, ""),
    ]


def test_a_change_in_the_medians_alone_is_not_believed_in_either_direction():
    calm = row([(99.0 * j, 100.0 * j, 101.0 * j) for j in JITTER])
    disturbed = row([(99.0 * j, 130.0 * j, 150.0 * j) for j in JITTER])
    slower = row([(129.0 * j, 130.0 * j, 131.0 * j) for j in JITTER])
    for old, new in ((calm, disturbed), (disturbed, calm)):
        comparison = Comparison(Results([old], ()), Results([new], ()))
        assert comparison.rows[0]["verdict"] == "inconclusive"
        assert "1 changed in the median but not" in comparison.summary()[-1]
    assert compared([calm], [slower], "verdict") == [("slower",)]
    assert compared([calm | {"min_over_median": ""}], [disturbed], "verdict") == [("slower",)]


def test_the_rounds_that_are_advised_do_settle_most_cases():
    noise = random.Random(0)

    def comparison(rounds):
        def side():
            times = ([noise.lognormvariate(5, 0.04) for _ in range(rounds)] for _ in range(60))
            return Results([row(each, layer(c)) for c, each in enumerate(times, 1)], ())

        return Comparison(side(), side())

    def share_of_same(of):
        return statistics.mean(each["verdict"] == "same" for each in of.rows)

    first = comparison(5)
    advised = int(re.search(r"about (\d+) rounds", first.summary()[-1])[1])
    assert share_of_same(first) < 0.2
    assert share_of_same(comparison(advised)) > 0.8
    assert share_of_same(comparison(advised // 4)) < 0.8


def test_a_backend_or_an_option_that_is_constant_on_each_side_does_not_part_them():
    gpu = row(10.0, backend="cudnn", device="gpu", cache="cold", threads=None)
    ((speedup, changes),) = compared([row(100.0)], [gpu], "speedup", "changes")
    assert speedup == 10
    assert {"backend onednn -> cudnn", "cache hot -> cold"} < set(changes.split("; "))


def test_one_that_varies_within_a_side_does():
    old = [row(100.0, threads=1), row(60.0, threads=2), row(900.0, backend="numpy")]
    assert compared(old, [row(30.0, threads=2)], "backend", "threads", "speedup") == [
        ("onednn", 2, 2),
        ("onednn", 1, None),
        ("numpy", 2, None),
    ]


def test_two_machines_with_a_gpu_and_unlike_cpus_match_by_backend():
    def machine(threads, time):
        return [row(time, threads=threads), row(5.0, backend="cudnn", device="gpu", threads=None)]

    assert compared(machine(2, 80.0), machine(16, 10.0), "speedup") == [(8,), (1,)]


def kernels(backend="onednn", **times):
    return [
        row(t, backend=backend, algorithm="all") | {"implementation": k} for k, t in times.items()
    ]


def test_under_algorithm_all_the_best_meet_and_so_do_one_backends_kernels():
    old = kernels(a=10.0, b=40.0)
    found = compared(old, kernels(b=20.0, c=80.0), "algorithm", "speedup")
    assert found == [("all", 0.5), ("b", 2), ("c", None), ("a", None)]
    assert compared(old, kernels("numpy", x=5.0, y=9.0), "algorithm", "speedup") == [("all", 2)]


def test_a_gpu_meets_a_cpu_at_each_thread_count():
    gpu = row(10.0, backend="cudnn", device="gpu", threads=None)
    found = compared([gpu], [row(100.0, threads=1), row(50.0, threads=2)], "threads", "speedup")
    assert found == [(1, 0.1), (2, 0.2)]


def test_another_backends_libraries_are_no_change_of_their_own():
    other = {"backend": "numpy", "contender": "numpy"}
    libraries = {"libraries": {"numpy": {"version": "2.4"}}}
    old = Results([row(10.0)], [stack("3.2.0")])
    new = Results([row(10.0) | other], [stack("") | other | libraries])
    assert Comparison(old, new).shared_changes == ["backend onednn -> numpy"]


def test_a_slowdown_stands_beside_what_changed():
    old = [row(10.0, layer(c)) | {"sm_clock_mhz": 1900.0, "workspace_bytes": 0} for c in (1, 2)]
    slow = {"implementation": "other", "workspace_bytes": 64, "sm_clock_mhz": 1400.0}
    new = [
        old[0] | {"sm_clock_mhz": 1890.0},
        row(20.0, layer(2)) | slow | {"flags": "noisy;throttled"},
    ]
    comparison = Comparison(Results(old, [stack("3.2.0")]), Results(new, [stack("3.13.0", A="1")]))
    assert set(comparison.shared_changes) == {"onednn 3.2.0 -> 3.13.0", "A none -> 1"}
    assert list(map(comparison.notes_on, comparison.by_urgency)) == [
        "implementation k -> other; workspace_bytes 0 -> 64; sm_clock_mhz 1900 -> 1400; "
        "flags none -> throttled",
        "",
    ]


def test_an_earlier_format_has_its_rounds_in_its_samples():
    rows = Results.read(FORMAT_2).rows
    assert [len(each["round_medians_us"].split(";")) for each in rows] == [
        r["rounds"] for r in rows
    ]
    assert set(compare(FORMAT_2, FORMAT_2)["verdict"]) == {"same"}


def test_two_real_versions_of_onednn():
    table = compare(*PUBLISHED)
    assert list(table["speedup"]) == pytest.approx(list(table["old_us"] / table["new_us"]), 1e-4)
    assert table["changes"].str.contains("onednn 3.2.0 -> 3.13.4").all()
    worst = table.sort_values("speedup").iloc[0]
    assert (worst["layer"], worst["verdict"]) == ("fully_connected", "slower")
    assert "implementation" in worst["changes"]
    assert "slower" not in set(compare(*PUBLISHED, tolerance=1000)["verdict"])


@pytest.mark.parametrize(
    ("new", "status", "words"),
    [
        (row(101.0), 0, "1 same"),
        (row(50.0), 0, "1 faster"),
        (row(150.0), 1, "Regressions: 1"),
        (row("crashed"), 1, "now fail"),
        (row("out_of_memory"), 1, "now fail"),
        (row("unsupported", backend="numpy"), 2, "nothing was checked"),
        (row([600.0]), 2, "only one round on a side"),
        (row(1.0, layer(3)), 2, "nothing was checked"),
    ],
)
def test_the_gate(study, new, status, words):
    for name, own in (("old", row(100.0)), ("new", new)):
        Results([own], ()).write(study.folder / name)
    gate = ("compare", "old", "new", "--fail-on-regression")
    output, errors = study.layermark(*gate, "--csv", status=status)
    assert words in errors
    assert {"case", "speedup", "verdict"} < set(rows_of(output)[0])


def test_without_the_gate_a_slowdown_is_shown_and_is_no_failure(study):
    Results([row(100.0) | {"name": "[bold]x"}], ()).write(study.folder / "old")
    Results([row(150.0) | {"name": "[bold]x"}], ()).write(study.folder / "new")
    output, _ = study.layermark("compare", "old", "new/results.csv")
    assert "[bold]x forward 1 100.0 150.0 0.667 0.657 to 0.677 slower" in " ".join(output.split())
    assert "did you mean 'new'" in study.layermark("compare", "old", ".", status=2)[1]
