"""Figures of the user's own, and labels for the ready-made ones."""

from itertools import product
from xml.etree import ElementTree

import pytest

from layermark.analysis.folder import Results
from layermark.cli.plot import plot
from layermark.config.yaml_nodes import Node
from layermark.core.errors import BadInput
from layermark.report import fonts
from layermark.report.paper import read_order, read_orders
from layermark.report.style import paper_style
from tests.analysis.made_up import row
from tests.analysis.test_comparison import PUBLISHED
from tests.report.races import raced
from tests.report.test_figures import assert_legible, labels_of
from tests.study import rows_of


@pytest.fixture
def sweep(tmp_path):
    rows = [
        row(
            "unsupported" if (backend, size) == ("numpy", 32) else size * slowness / stride,
            f"convolution n=1 c=4 h=8 w=8 kernel_size=3 num_output={size} stride={stride}",
            backend,
        )
        for (backend, slowness), size, stride in product(
            [("onednn", 1), ("numpy", 10)], (16, 32, 128), (1, 2)
        )
    ]
    Results([*rows, row(5.0)], ()).write(tmp_path)
    return tmp_path


def drawn(keys, *folders):
    with paper_style():
        item = read_order(Node.parse(keys, "c.yaml"), folders).report_item
        assert_legible(item.figure)
    return item, {text.get_text() for text in labels_of(item.figure)}


def texts_in(svg):
    return {each.text for each in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")}


def test_a_figures_latex_file_comes_with_the_pdf_that_it_includes(sweep, tmp_path):
    plot([sweep], [tmp_path / "paper/figure.tex"], x="num_output", y="tflops")
    plot([sweep], [tmp_path / "paper/table.tex"], kind="times")
    assert "{figure.pdf}" in (tmp_path / "paper/figure.tex").read_text()
    written = {file.name for file in (tmp_path / "paper").iterdir()}
    assert written == {"figure.tex", "figure.pdf", "table.tex"}


def test_the_command_draws_a_key_against_a_rate(study, sweep):
    flags = ["--x", "num_output", "--y", "tflops", "--series", "backend", "--only", "stride=1"]
    flags += ["--rename", "onednn=oneDNN $3$", "--title", "Wide & narrow", "--width", "4in"]
    outs = [word for name in ("f.pdf", "f.svg", "f.csv") for word in ("--out", name)]
    caption, _ = study.layermark("plot", sweep, *flags, *outs)
    assert "A cross marks a case without a time (1 unsupported)" in caption
    assert b"/MediaBox [ 0 0 288 " in (study.folder / "f.pdf").read_bytes()
    assert texts_in(study.folder / "f.svg") >= {"oneDNN $3$", "Wide & narrow", "TFLOP/s", "128"}
    points = rows_of((study.folder / "f.csv").read_text())
    rates = {each["case"] + each["backend"]: each["tflops"] for each in Results.read(sweep).rows}
    assert [int(each["num_output"]) for each in points] == [16, 32, 128] * 2
    for each in filter(lambda each: each["tflops"], points):
        low, rate, high = (float(each[f"tflops{end}"]) for end in ("_low", "", "_high"))
        assert low < rate == rates[each["case"] + each["backend"]] < high


def test_rows_that_differ_in_more_than_was_asked_get_their_own_lines(sweep):
    item, texts = drawn("{type: plot, x: num_output, y: median_us, log: [x, y]}", sweep)
    assert {f"{b}, stride={s}" for b in ("onednn", "numpy") for s in (1, 2)} <= texts
    (panel,) = item.figure.axes
    lines = [list(line.get_ydata()) for line in panel.lines if line.get_linestyle() == "-"]
    assert len(lines) == 4 and [16, 32, 128] in lines and [8, 16, 64] in lines
    assert (panel.get_xscale(), panel.get_yscale()) == ("log", "log")
    assert "Left out: 1 row without num_output" in item.caption


def test_panels_categories_and_labels(sweep):
    keys = "type: plot, x: backend, y: median_us, panel: stride, series: num_output, width: single"
    item, texts = drawn(f"{{{keys}, y_label: latency, rename: {{stride=2: strided}}}}", sweep)
    assert {"stride=1", "strided", "num_output=128", "latency", "numpy"} <= texts
    assert {panel.get_ylim()[0] for panel in item.figure.axes} == {0}


def test_a_models_layers_are_loose_points():
    item, _ = drawn("{type: plot, x: num_output, y: tflops}", *PUBLISHED)
    assert item.figure.axes[0].get_title() == "forward"
    assert "Each point is one case" in item.caption
    assert {line.get_linestyle() for p in item.figure.axes for line in p.lines} == {"None"}


@pytest.mark.parametrize("keys", ["type: speedup_by_contender", "type: plot, x: c, y: speedup"])
def test_a_races_figures_have_the_paired_ratio_over_its_baseline(tmp_path, keys):
    raced().write(tmp_path)
    item, texts = drawn(f"{{{keys}, rename: {{old: v1, new: v2}}}}", tmp_path)
    assert "speed-up over v1" in texts and "took turns" in item.caption
    assert [each["speedup"] for each in item.numbers[:3]] == [
        None,
        pytest.approx(1 / 1.04, 1e-5),
        1,
    ]


def test_a_ready_made_figure_takes_labels_from_any_folder():
    names = "{convolution: 2-D convolution with a long name, alexnet: AlexNet}"
    keys = f"type: network_time, title: Training, x_label: ms a step, rename: {names}"
    keys += f", results: '{PUBLISHED[1]}', only: {{workload: alexnet, kernel_size: 3}}"
    item, texts = drawn(f"{{{keys}}}")
    assert {"Training", "ms a step", "2-D convolution with a long name"} <= texts
    assert item.caption.startswith("Incomplete: ") and "Time of AlexNet" in item.caption


def test_another_script_gets_an_installed_font_or_else_code_points(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(fonts, "_families", lambda: ["STIXGeneral"])  # it has one Japanese letter
    Results([row(1.0) | {"name": "の层"}], ()).write(tmp_path)
    figures = Node.parse(f"[{{type: time_by_layer, results: '{tmp_path}'}}]", "c.yaml")
    (order,) = read_orders(figures)
    with paper_style():
        order.report_item.save(tmp_path, "f", order.options)
    assert "の层" in texts_in(tmp_path / "f.svg")
    (label,) = order.report_item.figure.axes[0].get_yticklabels()
    assert (
        label.get_text().startswith("の[U+5C42]") and b"STIX" in (tmp_path / "f.pdf").read_bytes()
    )
    assert "no installed font has 层" in caplog.text


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"out": "f.jpg"}, "can be written as .svg, .pdf"),
        ({"out": "f.pdf", "kind": "times", "x": None, "y": None}, "can be written as .csv"),
        ({"out": "results.csv"}, "is part of the results"),
        ({"out": "f.pdf", "only": ["stride"]}, "takes COLUMN=VALUE"),
        ({"out": "f.pdf", "only": ["stride=3"]}, "no row has the stride '3'"),
    ],
)
def test_bad_flags_write_nothing(sweep, flags, words):
    before = {path: path.read_bytes() for path in sweep.iterdir() if path.is_file()}
    with pytest.raises(BadInput, match=words):
        plot([sweep], **{"x": "num_output", "y": "tflops", **flags, "out": [sweep / flags["out"]]})
    assert {path: path.read_bytes() for path in sweep.iterdir() if path.is_file()} == before
