"""Figures and a page from a results folder. Nothing here measures."""

from pathlib import Path

from layermark.analysis.folder import Results
from layermark.report import batch_scaling, time_by_layer
from layermark.report.labels import labelled
from layermark.report.page import write_page
from layermark.report.style import paper_style


def build_report(results: Results, folder: Path) -> None:
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    table = labelled(results.rows)
    with paper_style():
        drawn = (figure.draw(table) for figure in (time_by_layer, batch_scaling))
        plots = [plot.saved(folder / "figures", results) for plot in drawn if plot]
    write_page(results, plots, folder / "report.html")
