from dataclasses import replace

import pytest
from layermark.report.labels import labelled

from layermark.analysis.folder import Results
from layermark.report import build_report, time_by_layer
from layermark.report.style import paper_style
from tests.analysis.test_stored import FORMAT_1
from tests.study import rows_of

RESULTS = Results.read(FORMAT_1)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one") / "study"
    build_report(RESULTS, folder)
    return folder


def test_a_name_stays_text(report):
    page = (report / "report.html").read_text()
    assert "=stem &lt;b&gt;$x^$" in page
    assert "<b>$x" not in page
    assert rows_of((report / "figures/time_by_layer.csv").read_text())[0]["label"][:2] == "'="


def test_a_figure_has_each_layers_largest_batch_and_no_time_for_a_gap(report):
    plotted = rows_of((report / "figures/time_by_layer.csv").read_text())
    assert [(row["case"], row["median_us"]) for row in plotted] == [
        (row["case"], str(row["median_us"] or "")) for row in RESULTS.rows[1:]
    ]
    assert "A hollow point" in (report / "figures/time_by_layer.txt").read_text()


def test_the_same_results_give_the_same_bytes(report, tmp_path):
    build_report(RESULTS, tmp_path / "study")
    files = [path.relative_to(report) for path in report.rglob("*.*")]
    assert len(files) == 11
    for file in files:
        assert (tmp_path / "study" / file).read_bytes() == (report / file).read_bytes(), file


def test_a_run_without_any_time_still_has_a_page(tmp_path):
    build_report(replace(RESULTS, rows=RESULTS.failures), tmp_path)
    assert RESULTS.failures[0]["reason"] in (tmp_path / "report.html").read_text()
    assert not list((tmp_path / "figures").iterdir())


def test_many_long_setups_and_a_wild_interval_leave_the_figure_legible():
    timed = next(row for row in RESULTS.rows if row["status"] == "ok") | {"median_us": 10.0}
    timed |= {"ci_low_us": 1e-30, "ci_high_us": 11.0}
    kernels = [
        timed | {"algorithm": "all", "implementation": f"{'a_long_name_' * 4}{n}"} for n in range(5)
    ]
    lone = timed | {"name": "lone", "params": "bypass n=1 c=1", "algorithm": "fastest"}
    with paper_style():
        figure = time_by_layer.draw(labelled([*kernels, lone])).figure
        figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width < figure.bbox.width
    assert figure.axes[0].get_xlim()[0] > 1
    assert list(figure.axes[0].containers[-1].lines[0].get_ydata()) == [1]
