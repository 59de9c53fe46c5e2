"""A report: every figure or table that has something to show, and the page."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from layermark.analysis.comparison import Comparison
from layermark.analysis.duels import duel_between, duels_in
from layermark.analysis.result_set import ResultSet
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.figures import speedup
from layermark.report.forks import run_in_forks
from layermark.report.item import EXTENSIONS, FigureOptions, ReportItem
from layermark.report.page import SINCE_BASELINE, Shown, render_page
from layermark.report.style import paper_style
from layermark.report.tables import changes

_BASELINE, _THIS_RUN = "the baseline", "this run"


def build_report(result_set: ResultSet, folder: Path, comparison: Comparison | None = None) -> None:
    """`comparison` is that with a config's `baseline`."""
    figures, options = folder / "figures", FigureOptions()
    figures.mkdir(parents=True, exist_ok=True)
    draws: dict[str, Callable[[FigureOptions], ReportItem | None]] = {
        name: partial(draw, result_set) for name, draw in REPORT_ITEMS.items()
    }
    duels = duels_in(result_set, None)
    if comparison:
        both = ResultSet({_BASELINE: comparison.old, _THIS_RUN: comparison.new})
        duels = [duel_between(_BASELINE, _THIS_RUN, comparison), *duels]
        draws["changes"] = partial(changes.table_of, duels, both)
        draws[SINCE_BASELINE] = partial(speedup.draw, "results", both)
    for name in (*REPORT_ITEMS, SINCE_BASELINE):
        for extension in EXTENSIONS:  # of an earlier report
            (figures / f"{name}.{extension}").unlink(missing_ok=True)
    drawn: dict[str, ReportItem] = {}

    def saves() -> Iterator[Callable[[], None]]:
        for name, draw in draws.items():
            if report_item := draw(options):
                drawn[name] = report_item
                yield partial(report_item.save, figures, name, options)

    with paper_style():
        run_in_forks(saves())
    shown = {name: Shown.of(report_item, figures, name) for name, report_item in drawn.items()}
    (folder / "report.html").write_text(render_page(result_set, shown, duels), encoding="utf-8")
