import itertools
import json

import pytest
from matplotlib.text import Text

from benchmarks.invented import invent
from benchmarks.reporting import SMALL
from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.item import FigureOptions, Plot
from layermark.report.page import render_page
from layermark.report.style import WIDTHS, backend_looks, paper_style
from tests.analysis.made_up import row
from tests.analysis.test_stored import FORMAT_1
from tests.workloads.test_huggingface import SMOL


@pytest.fixture(scope="module")
def every_axis(tmp_path_factory):
    config = SMALL.replace("[alexnet]", "[alexnet, alexnet_no_relu]")
    folder = tmp_path_factory.mktemp("invented")
    return ResultSet.read(
        [invent(folder / name, config, gaps=0.02) for name in ("first", "second")]
    )


@pytest.fixture(scope="module")
def language_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language_model")
    (folder / "smol.json").write_text(json.dumps(SMOL))
    entry = f"{{file: '{folder}/smol.json', dims: {{prompt: 16, context: [100, 400]}}}}"
    return ResultSet.read([invent(folder, f"backends: onednn\nbatch_sizes: 1\nlayers: [{entry}]")])


def test_a_language_models_bounds_are_among_the_pages_answers(language_model):
    answers, _ = render_page(language_model, {}, []).split('id="answer-costs"')
    assert "Time to the first token (prompt 16)" in answers and "Decoding (context 400)" in answers


def drawn(name, rows):
    with paper_style():
        return REPORT_ITEMS[name](ResultSet({"here": Results(rows, ())}), FigureOptions())


def labels_of(figure):
    """Those of ticks beyond an axis's limits exist, but are not drawn."""
    for panel in figure.axes:
        for axis in (panel.xaxis, panel.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = (tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high)
            yield from (tick.label1 for tick in ticks if tick.label1.get_visible())
            yield axis.label
        yield from (child for child in panel.get_children() if isinstance(child, Text))
    yield from (*figure.texts, *(text for legend in figure.legends for text in legend.texts))
    yield from (legend.get_title() for legend in figure.legends)


def assert_legible(figure):
    figure.draw_without_rendering()
    texts = [text for text in labels_of(figure) if text.get_text()]
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    assert {text.get_fontsize() for text in texts} == {8}
    for text, box in zip(texts, boxes, strict=True):
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
    for (first, box), (second, other) in itertools.combinations(zip(texts, boxes, strict=True), 2):
        assert not box.overlaps(other), (first, second)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", REPORT_ITEMS)
def test_each_fits_its_column_and_no_text_is_small_cut_off_or_covered(request, name, width):
    result_set = request.getfixturevalue("language_model" if name == "generation" else "every_axis")
    with paper_style():
        report_item = REPORT_ITEMS[name](result_set, FigureOptions(WIDTHS[width]))
        assert report_item.numbers
        assert "5 rounds" in report_item.caption and "invented" in report_item.caption
        if not isinstance(report_item, Plot):
            return
        figure = report_item.figure
        assert_legible(figure)
    assert figure.get_figwidth() == WIDTHS[width] and figure.get_figheight() <= 9


def test_one_plain_row_gives_only_what_it_can():
    assert [name for name in REPORT_ITEMS if drawn(name, [row(1.0)])] == ["time_by_layer", "times"]
    assert [name for name in REPORT_ITEMS if drawn(name, [row("wrong")])] == []


def test_a_figure_has_each_layers_largest_batch_and_no_time_for_a_gap():
    rows = Results.read(FORMAT_1).rows
    plot = drawn("time_by_layer", rows)
    assert sorted((each["case"], each["median_us"] or 0) for each in plot.numbers) == sorted(
        (each["case"], each["median_us"] or 0) for each in rows[1:]
    )
    assert "A hollow point" in plot.caption
    assert "A cross marks a case without a time (1 unsupported, 1 wrong)" in plot.caption
    lines = [line for panel in plot.figure.axes for line in panel.lines]
    dots = [x for line in lines if line.get_marker() != "x" for x in line.get_xdata()]
    assert sorted(dots) == sorted(each["median_us"] for each in rows[1:] if each["median_us"])
    assert sum(len(line.get_xdata()) for line in lines if line.get_marker() == "x") == 2


def test_a_wild_interval_does_not_squeeze_the_others():
    plot = drawn("time_by_layer", [row(10.0) | {"ci_low_us": 1e-30}, row(20.0, "bypass n=1 c=1")])
    assert plot.figure.axes[0].get_xlim()[0] > 1


def test_a_bar_is_as_long_as_its_sum_and_says_what_it_lacks(every_axis):
    with paper_style():
        plot = REPORT_ITEMS["network_time"](every_axis, FigureOptions())
    first, bars = plot.numbers[0], plot.figure.axes[0].containers
    length = sum(bar[0].get_width() for bar in bars if hasattr(bar, "patches"))
    assert 1e3 * length == pytest.approx(first["total_us"])
    notes = [text.get_text() for panel in plot.figure.axes for text in panel.texts]
    assert ["?" in note for note in notes] == [each["untimed"] > 0 for each in plot.numbers]
    assert plot.caption.startswith("Incomplete: ")


def test_a_backend_keeps_its_look_and_lends_it_to_no_other():
    alone = {name: backend_looks({name: name})[name] for name in ("cudnn", "numpy", "onednn")}
    looks = backend_looks({"numpy": "numpy", **{f"cudnn {n}": "cudnn" for n in range(7)}})
    assert [looks["numpy"], looks["cudnn 0"]] == [alone["numpy"], alone["cudnn"]]
    for key in ("color", "marker"):
        assert len({look[key] for look in (*looks.values(), alone["onednn"])}) == 9
