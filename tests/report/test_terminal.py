"""The summary in the terminal, and the same answers on the page and in figures."""

import io
import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.invented import invent
from layermark.analysis.breakdown import breakdowns
from layermark.analysis.folder import Results
from layermark.analysis.modules import modules_of
from layermark.analysis.omissions import describe_omissions
from layermark.analysis.result_set import ResultSet
from layermark.analysis.speedup import Speedup
from layermark.analysis.table import make_row
from layermark.analysis.trust import trust_in
from layermark.cli.inspect import inspect
from layermark.cli.show import show
from layermark.core.result import Result, Status
from layermark.pipeline import DEFAULT_CONFIG
from layermark.pipeline.direct import BenchRequest
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.item import FigureOptions
from layermark.report.page.answers import advice, costs, noise_floor
from layermark.report.terminal import Summary
from layermark.report.text_table import told_apart
from tests.analysis.made_up import JITTER, row
from tests.analysis.test_stored import FORMAT_1
from tests.workloads.test_onnx import model

TABLE = "type,name,c,count\nsoftmax,rare,30,1\nbypass,often,4,10\nbypass,again,4,10\n"
TABLE += "softmax,s,5,2\n"
HALF_READ = model(
    """net (float[1, 4, length] x) => (float[?, ?, ?] y) {
        a = Conv(x, w)
        b = Relu(a)
        shape = Shape(b)
        c = my.Unknown(b)
        d = Conv(c, w)
        y = Conv(d, w)
    }""",
    w=(4, 4, 1),
)


def benched(*sources, lacks=lambda case: False, dims=None, **flags):
    """As `bench` would give them, if each call took a microsecond for each element."""
    flags = {"backend": ["numpy"], "mode": ["inference"]} | flags
    request = BenchRequest(list(map(str, sources)), flags, dims=dims)

    def result(case):
        rounds = tuple((case.layer.n * case.layer.c * factor,) for factor in JITTER)
        return Result(Status.UNSUPPORTED, "no") if lacks(case) else Result(Status.OK, rounds=rounds)

    rows = [make_row(run, own, result(run.case), "") for run, own in request.matrix().items()]
    return Results(rows, (), usage=request.usage())


def named(results):
    return ResultSet({"here": results if isinstance(results, Results) else Results(results, ())})


def printed(results, *arguments):
    Summary(named(results), text := io.StringIO()).print(*arguments)
    return text.getvalue()


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "net.csv").write_text(TABLE)
    return path


@pytest.fixture
def half_read(tmp_path):
    (path := tmp_path / "voice.onnx").write_bytes(HALF_READ)
    return path


def test_bench_weights_layers_by_their_count_and_never_adds_setups_up(table):
    results = benched(table, batch_size=["1", "2"], mode=["inference", "forward", "backward"])
    assert [each.total_us for each in breakdowns(named(results))] == [120, 240, 240, 480]
    text = printed(results)
    assert re.search(r"often \+1 +20 +160 µs +66.7%.*\n *rare +1 +60 µs +25.0%", text)
    assert "Incomplete" not in text


def test_a_partial_sum_says_so_first_wherever_it_is_shown(half_read, tmp_path, capsys):
    sentence = "Incomplete: 2 of 3 convolutions were not timed, nor 1 Unknown operation"
    benched(half_read, dims={"length": 9}).write(tmp_path)
    results = Results.read(tmp_path)
    assert {use["skipped_without_work"] for use in results.usage} == {1}
    assert printed(results).partition("Where the time goes")[2].splitlines()[1].startswith(sentence)
    assert next(costs(named(results), is_busy=False)).startswith(sentence)
    plot = REPORT_ITEMS["network_time"](named(results), FigureOptions())
    assert plot.caption.startswith(sentence) and plot.numbers[0]["incomplete"].startswith(sentence)
    assert plot.figure.axes[0].texts[0].get_text().startswith("incomplete")
    inspect([str(half_read)], dim=["length=9"])
    assert capsys.readouterr().out.startswith("Incomplete: 2 of 3 convolutions were not read")
    inspect([str(half_read)], as_json=True, dim=["length=9"])
    described = json.loads(capsys.readouterr().out)
    assert described["complete"] is False
    assert [each["what"] for each in described["skipped"] if not each["does_work"]] == ["Shape"]


def test_a_partial_sum_is_not_set_against_a_fuller_one(table, half_read):
    def lacks(case):
        return case.precision == "tf32" and case.layer.c == 5  # which has no wider precision

    text = printed(benched(table, precision=["f32", "tf32"], lacks=lacks), 2)
    assert "1 row unsupported: no" in text
    assert "tf32: Incomplete: 2 of 3 softmax layers were not timed (unsupported)." in text
    assert "cannot be compared" in text
    results = benched(table, table, half_read, dims={"length": 9})
    plot = REPORT_ITEMS["network_totals"](named(results), FigureOptions())
    assert [each["speedup"] for each in plot.numbers] == [None, 1, None]


def test_a_sum_says_how_much_of_it_is_reference_kernels(table):
    results = benched(table)
    rows = [each | {"flags": "reference_kernel" * (each["c"] == 30)} for each in results.rows]
    assert "25% of the sum is in untuned reference kernels" in printed(replace(results, rows=rows))


def test_a_dimension_that_no_source_has_is_named_beside_the_total(table, half_read, tmp_path):
    note = "The size of 'tokens' was ignored, because no source has such a dimension. "
    text = printed(benched(table, half_read, dims={"length": 9, "tokens": 3}))
    assert f"120 µs. {note}The dimensions are: length." in text
    config = "backends: numpy\nlayers: [{suite: decoder_block, dims: {tokens: 3}}]"
    assert f"{note}The dimensions are: " in printed(Results.read(invent(tmp_path, config)))


@pytest.mark.parametrize(
    ("rows", "objection"),
    [
        ([row(9.0), row("unsupported", "bypass n=1 c=1")], None),
        ([row(9.0), row("wrong", "bypass n=1 c=1")], "Failed: 1 wrong"),
        ([row([9.0])], "only one round"),
        ([row([5.0, 9.0, 20.0])], "The rounds disagree"),
        ([row(9.0) | {"flags": "throttled"}], "lowered its clock"),
        ([row("unsupported")], "Nothing was timed"),
    ],
)
def test_trust_is_a_yes_or_a_no_with_its_reason(rows, objection):
    trust = trust_in(named(rows))
    assert str(trust).startswith(f"Can this run be trusted? {'No' if objection else 'Yes'}.")
    assert [objection in each for each in trust.objections] == [True] * bool(objection)
    assert printed(rows).splitlines()[0] == str(trust)


def test_a_single_row_is_spoken_of_in_the_singular():
    text = str(trust_in(named([row([5.0, 9.0, 20.0])])))
    assert "for the only timed row." in text
    assert "1 of 1 row passed verification and has a time." in text


def test_a_phrase_for_what_was_left_out_does_not_pass_for_an_operators_name():
    sentence = describe_omissions(Counter({"Gather": 2, "mixing of types": 1}), {})
    assert sentence == (
        "Incomplete: 2 Gather operations were not timed, nor 1 operation (mixing of types)."
    )


def test_a_busy_machine_is_said_once_at_the_top_and_a_wild_interval_is_none():
    rows = [row([20.0, 8000.0]) | {"flags": "contended;noisy"}, row(9.0, backend="numpy")]
    text = printed(rows)
    assert "too busy" in text.splitlines()[0] and text.count("busy") == 1
    assert re.search(r"4,010.0 +none", text)
    (tip,) = advice(named(rows), is_busy=trust_in(named(rows)).is_busy)
    assert "support no advice" in tip[0]
    assert "%" not in noise_floor(named(rows))
    assert str(Speedup(2, 1e-9, 1e9)) == "2.00" and "to" in str(Speedup(90, 20, 400))


@pytest.mark.parametrize("width", [80, 120])
def test_the_default_study_fits_a_screen(tmp_path, monkeypatch, capsys, width):
    config = DEFAULT_CONFIG.read_text().replace("[auto]", "[onednn]")
    monkeypatch.setenv("COLUMNS", str(width))
    show(invent(tmp_path, config))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 20 and max(map(len, lines)) <= width
    assert sum(bool(re.search(r"\d\.\d +[\d,.]+ to ", line)) for line in lines) == 9


def test_show_explains_the_flags_and_failures_of_an_old_folder(capsys):
    show(FORMAT_1)
    text = capsys.readouterr().out
    assert "untuned kernel; try another layout" in text
    assert Results.read(FORMAT_1).failures[0]["repro"] in text


def test_short_names_keep_what_tells_them_apart():
    roles = ("query", "key", "value")
    names = [f"/bert/encoder/layer.{n}/attention/self/{r}/MatMul" for n in (1, 11) for r in roles]
    assert told_apart(names, 20) == [f"…/layer.{n}…/{r}…" for n in (1, 11) for r in roles]


def test_names_fold_by_module():
    names = [f"/encoder/layer.{n}/{part}/MatMul" for n in range(3) for part in ("up", "down")]
    names += ["/dec/ups.0/Conv", "/dec/post/Conv", "flow.pre", "flow.post"]
    assert list(dict.fromkeys(modules_of(names).values())) == ["encoder.layer.*", "dec", "flow"]


def test_long_tables_are_folded_by_module(tmp_path, capsys):
    lines = [f"bypass c={1 + n // 40} name={'dec' if n % 4 else 'flow'}.{n}" for n in range(80)]
    (path := tmp_path / "net.txt").write_text("\n".join(lines))
    assert "By module: dec.* 75.0%, flow.* 25.0%." in printed(benched(path))
    inspect([str(path)])
    assert re.search(r"dec\.\* +bypass +60 ", capsys.readouterr().out)


def test_the_summary_needs_neither_matplotlib_nor_pandas():
    code = "import sys, layermark.cli.show; print({'matplotlib', 'pandas'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
