"""A figure or a table, and the files that it leaves."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from layermark.analysis.table import Row, rounded, to_csv
from layermark.report import latex
from layermark.report.style import WIDTHS

# Without a date, a figure has the same bytes each time.
_FORMATS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},
}
EXTENSIONS = (*_FORMATS, "csv", "txt", "tex")


class FigureOptions(NamedTuple):
    """What a user may ask of any figure or table."""

    width: float = WIDTHS["double"]
    reference: Hashable = None  # what speed-ups are over

    @property
    def is_wide(self) -> bool:
        return self.width > WIDTHS["single"]


@dataclass(frozen=True)
class ReportItem(ABC):
    title: str
    caption: str
    numbers: Sequence[Row]

    def save(self, folder: Path, name: str, options: FigureOptions) -> None:
        columns = dict.fromkeys(column for row in self.numbers for column in row)
        numbers = (
            {column: rounded(v, 6) if isinstance(v, float) else v for column, v in row.items()}
            for row in self.numbers
        )
        for extension, text in (
            ("csv", to_csv(numbers, columns)),
            ("txt", self.caption + "\n"),
            ("tex", self._float(name, options.is_wide)),
        ):
            (folder / f"{name}.{extension}").write_text(text, encoding="utf-8")

    @abstractmethod
    def _float(self, name: str, is_wide: bool) -> str: ...


@dataclass(frozen=True)
class Plot(ReportItem):
    figure: Figure

    def save(self, folder: Path, name: str, options: FigureOptions) -> None:
        # Laid out once, rather than for each format.
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self.figure.set_layout_engine(None)
        for extension, settings in _FORMATS.items():
            self.figure.savefig(folder / f"{name}.{extension}", **settings)
        super().save(folder, name, options)

    def _float(self, name: str, is_wide: bool) -> str:
        return latex.figure(name, self.caption, is_wide=is_wide)


@dataclass(frozen=True)
class Table(ReportItem):
    cells: Sequence[Sequence[str]]  # the headings first; a lone cell spans its row
    words: int  # how many columns, from the left, are not numbers

    def _float(self, name: str, is_wide: bool) -> str:
        return latex.table(name, self.caption, self.cells, self.words, is_wide=is_wide)
