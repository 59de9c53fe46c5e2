"""A report: every exhibit that has something to show, and the page."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from layermark.analysis.comparison import Comparison
from layermark.analysis.survey import Survey
from layermark.report.catalogue import EXHIBITS
from layermark.report.exhibit import EXTENSIONS, Exhibit, Wish
from layermark.report.figures import speedup
from layermark.report.forks import run_in_forks
from layermark.report.page import Shown, render_page
from layermark.report.style import paper_style

_SINCE_BASELINE = "speedup_over_baseline"


def build_report(survey: Survey, folder: Path, comparison: Comparison | None = None) -> None:
    figures, wish = folder / "figures", Wish()
    figures.mkdir(parents=True, exist_ok=True)
    draws = {name: (draw, survey) for name, draw in EXHIBITS.items()}
    if comparison:
        both = Survey({"baseline": comparison.old, "this run": comparison.new})
        draws[_SINCE_BASELINE] = partial(speedup.draw, "results"), both
    for name in (*EXHIBITS, _SINCE_BASELINE):
        for extension in EXTENSIONS:  # of an earlier report
            (figures / f"{name}.{extension}").unlink(missing_ok=True)
    drawn: dict[str, Exhibit] = {}

    def saves() -> Iterator[Callable[[], None]]:
        for name, (draw, subject) in draws.items():
            if exhibit := draw(subject, wish):
                drawn[name] = exhibit
                yield partial(exhibit.save, figures, name, wish)

    with paper_style():
        run_in_forks(saves())
    shown = {name: Shown.of(exhibit, figures / f"{name}.svg") for name, exhibit in drawn.items()}
    shown.pop("times", None)  # the page has every row
    since_baseline = shown.pop(_SINCE_BASELINE, None)
    page = render_page(survey, shown, comparison, since_baseline)
    (folder / "report.html").write_text(page, encoding="utf-8")
