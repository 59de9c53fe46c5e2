"""The benchmarks of Layermark itself: their arithmetic, their refusals and their stopwatches."""

import itertools
import re

import pytest

from benchmarks import benchdnn, channels_last, memory, overhead
from benchmarks.benchdnn import Benchdnn, Problem, problems_of
from benchmarks.peers.cases import read_shapes
from benchmarks.sweep import CONVOLUTIONS, FORWARD, OTHERS, bench
from benchmarks.tracing import START, TIMER, Entry, Stopwatches, read_entries, traced
from layermark.layers import parse_layer
from layermark.workloads.sources import read_source

# Takes 2 ms in nChw8c and else 3 ms, and 0.1 ms more in a short run.
PRETEND_BENCHDNN = """#!/bin/sh
tests=0 tenth=0
for word; do case $word in
  --max-ms-per-prb=*) tenth=1 ;;
  --reset) ms=3 ;;
  --tag=aBx8b) ms=2 ;;
  mb*) echo "least,min_time"; echo "least,$ms.$tenth"; tests=$((tests + 1)) ;;
esac; done
echo "tests:$tests passed:${PASSED:-$tests} skipped:0"
"""


def verdicts(capsys):
    return re.findall(r"\| ([\d.%]+)[^|]* \| (met|missed) \|", capsys.readouterr().out)


def test_the_convolutions_are_resnet50s_with_the_stride_where_it_first_was():
    ours = set(read_shapes(str(CONVOLUTIONS)))
    suite = {item.at_batch(8) for item in read_source("resnet50").items}
    assert len(ours) == 20
    assert [(layer.window, layer.stride_h) for layer in ours - suite] == [((1, 1), 2)] * 3


def test_benchdnn_is_given_its_best_layout_where_it_cannot_choose(tmp_path, monkeypatch):
    (path := tmp_path / "benchdnn").write_text(PRETEND_BENCHDNN)
    path.chmod(0o755)
    problems = problems_of(OTHERS)
    times = {problem.name: Benchdnn(path).at_its_best(problem) for problem in problems}
    items = read_source(str(OTHERS)).items
    assert times == {i.name: 3000 if i.layer.kind == "fully_connected" else 2000 for i in items}
    monkeypatch.setenv("PASSED", "0")
    with pytest.raises(SystemExit, match="did not pass"):
        Benchdnn(path).check([Problem("", "--conv", (), "mb1")])


def test_benchdnn_must_load_our_library(tmp_path, monkeypatch):
    for name in ("ours", "other"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("ours")

    def check(listing):
        monkeypatch.setattr(benchdnn, "output_of", lambda *_: (0, listing))
        Benchdnn(tmp_path).check_library(str(tmp_path / "ours"))

    check(f"\tlibdnnl.so.3 => {tmp_path}/link (0x7f00)\n")
    with pytest.raises(SystemExit, match=f"LAYERMARK_ONEDNN_LIBRARY={tmp_path}/other$"):
        check(f"\tlibdnnl.so.3 => {tmp_path}/other (0x7f00)\n")
    with pytest.raises(SystemExit, match="loads no libdnnl"):
        check("\tlibc.so.6 => /lib/libc.so.6 (0x7f00)\n")


def test_the_verdicts_on_benchdnn(capsys):
    rows = [{"name": n, "implementation": "", "min_us": us} for n, us in (("a", 80), ("b", 250))]
    benchdnn.report((12, 60, 20), rows, {"b": 200, "a": 100})
    assert verdicts(capsys) == [("0.150", "met"), ("1.000", "met"), ("1.250", "missed")]
    benchdnn.report((13, 60, 21), rows, {"b": 250, "a": 75})
    assert verdicts(capsys) == [("0.160", "missed"), ("1.033", "missed"), ("1.067", "met")]


def test_the_verdict_on_pytorch(capsys):
    def rows(backend, **times):
        return [
            {"backend": backend, "name": n, "median_us": us, "flags": ""} for n, us in times.items()
        ]

    peer = rows("torch", c=81, b=288, a=100)
    channels_last.report(rows("onednn", a=100, b=200) + peer)
    channels_last.report(rows("onednn", a=100, b=200, c=100) + peer)
    assert verdicts(capsys) == [("1.200", "met"), ("1.053", "missed")]


def test_a_step_is_not_charged_for_those_that_it_calls(tmp_path):
    watches = Stopwatches(tmp_path / "log", -5, itertools.count().__next__)
    inner = watches.around(lambda: None, TIMER)
    watches.around(lambda: None, START)()
    watches.around(lambda: (inner(), inner()), "outer")()
    assert [e.seconds for e in read_entries(watches.log)] == [{START: 6}, {"outer": 3, TIMER: 2}]


def test_all_that_is_not_the_timer_counts_as_overhead(capsys):
    entries = [Entry(1, 101, {START: 1}, 0, 0), Entry(1, 108, {TIMER: 6, "other": 0.5}, 0, 0)]
    steps = overhead.breakdown(entries, seconds=10, ended=110)
    assert list(steps.values()) == [6, 2, 1, 0.5, 0.5]
    overhead.report("", steps)
    assert verdicts(capsys) == [("40.0%", "missed")]


@pytest.mark.parametrize(("leak", "verdict"), [(0, "met"), (1e4, "missed")])
def test_a_leak_is_not_flat(capsys, leak, verdict):
    rounds = [Entry(1, 0, {}, 1e8 + leak * at, 9e8 + leak * at) for at in range(1000)]
    memory.report(rounds, tensor_bytes=1e8)
    assert [word for _, word in verdicts(capsys)] == [verdict, verdict]


def test_the_memory_benchmark_has_distinct_cases():
    assert len(set(map(parse_layer, memory.layers()))) == 1000


def test_a_real_worker_shows_every_step(tmp_path, onednn, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")
    (source := tmp_path / "layers.txt").write_text("lrn n=2 c=16 h=5 w=5")
    with traced() as (variables, entries):
        _, [row] = bench(source, *FORWARD, "--rounds", "1", variables=variables)
    *_, timed = (each for each in entries if TIMER in each.seconds)  # a disturbed round repeats
    assert timed.seconds[TIMER] > int(row["samples"]) * float(row["min_us"]) / 1e6
    assert timed.peak_bytes >= timed.resident_bytes > 1e7
