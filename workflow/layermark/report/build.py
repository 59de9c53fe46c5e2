"""A report: every figure or table that has something to show, and the page."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from layermark.analysis.comparison import Comparison
from layermark.analysis.result_set import ResultSet
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.figures import speedup
from layermark.report.forks import run_in_forks
from layermark.report.item import EXTENSIONS, FigureOptions, ReportItem
from layermark.report.page import Shown, render_page
from layermark.report.style import paper_style

_SINCE_BASELINE = "speedup_over_baseline"


def build_report(result_set: ResultSet, folder: Path, comparison: Comparison | None = None) -> None:
    figures, options = folder / "figures", FigureOptions()
    figures.mkdir(parents=True, exist_ok=True)
    draws = {name: (draw, result_set) for name, draw in REPORT_ITEMS.items()}
    if comparison:
        both = ResultSet({"baseline": comparison.old, "this run": comparison.new})
        draws[_SINCE_BASELINE] = partial(speedup.draw, "results"), both
    for name in (*REPORT_ITEMS, _SINCE_BASELINE):
        for extension in EXTENSIONS:  # of an earlier report
            (figures / f"{name}.{extension}").unlink(missing_ok=True)
    drawn: dict[str, ReportItem] = {}

    def saves() -> Iterator[Callable[[], None]]:
        for name, (draw, subject) in draws.items():
            if report_item := draw(subject, options):
                drawn[name] = report_item
                yield partial(report_item.save, figures, name, options)

    with paper_style():
        run_in_forks(saves())
    shown = {
        name: Shown.of(report_item, figures / f"{name}.svg") for name, report_item in drawn.items()
    }
    shown.pop("times", None)  # the page has every row
    since_baseline = shown.pop(_SINCE_BASELINE, None)
    page = render_page(result_set, shown, comparison, since_baseline)
    (folder / "report.html").write_text(page, encoding="utf-8")
