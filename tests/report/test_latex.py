import shutil
import subprocess

import pytest

from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.report.catalogue import REPORT_ITEMS
from layermark.report.charts.frame import Value
from layermark.report.item import FigureOptions
from layermark.report.numbers import supported
from layermark.report.style import WIDTHS, paper_style
from tests.analysis.made_up import row

NAMES = [r"\input{x} $a^b$ 5% #1", "[2pt] a&b ~ <c> | d--e", "*naïve 层 {", '"q" x_1 !` \\']
PAPER = r"""\documentclass[twocolumn]{article}
\usepackage[textwidth=7.1in]{geometry}\usepackage{graphicx,booktabs}
\begin{document}Text.\input{time_by_layer}\input{times}\end{document}"""


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Value(12.3456, 12.31, 12.39), ("12.35", "12.31-12.39")),
        (Value(12.3456, 11.04, 13.51), ("12.3", "11.0-13.6")),
        (Value(1234.5, 801, 1900), ("1,200", "800-1,900")),
        (Value(12.3456, 2, 900), ("12", "2-900")),
        (Value(0.0123456), ("0.0123", "")),
    ],
)
def test_a_number_has_the_digits_that_its_interval_supports(value, expected):
    assert tuple(text.replace("\N{EN DASH}", "-") for text in supported(value)) == expected


def test_names_stay_text_in_a_paper(tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex with booktabs, and poppler's pdftotext")
    rows = [row(1.0, f"softmax n=1 c={c}") | {"name": name} for c, name in enumerate(NAMES, 1)]
    rows += [row(1e6, f"softmax n=1 c={c}") | {"name": "W" * 26} for c in (8, 9)]
    result_set = ResultSet({"here": Results([r | {"device_name": "50% & $x$"} for r in rows], ())})
    with paper_style():
        for name, options in (
            ("time_by_layer", FigureOptions()),
            ("times", FigureOptions(WIDTHS["single"])),
        ):
            REPORT_ITEMS[name](result_set, options).save(tmp_path, name, options)
    (tmp_path / "paper.tex").write_text(PAPER)

    def output_of(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        return done.stdout

    assert "Overfull" not in output_of("pdflatex", "-halt-on-error", "-no-shell-escape", "paper")
    text = output_of("pdftotext", "-layout", "paper.pdf", "-")
    for words in ("[2pt] a&b", "<c> | d--e", "[U+5C42] {", "5% #1", "50% & $x$", "$a^b$"):
        assert words in text
    assert text.count(r"\input{x}") == 2  # in the figure and in the table
    fonts = output_of("pdffonts", "time_by_layer.pdf").splitlines()[2:]
    assert fonts and all("TrueType" in font and "yes yes" in font for font in fonts)
