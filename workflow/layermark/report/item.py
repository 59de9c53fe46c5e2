"""A figure or a table, and the files that it leaves."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from matplotlib.figure import Figure

from layermark.analysis.table import Row, rounded, to_csv
from layermark.report import fonts, latex
from layermark.report.style import WIDTHS

# Without a date, a figure has the same bytes each time.
_FORMATS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},
}
_TEXTS = ("csv", "txt", "tex")
EXTENSIONS = (*_FORMATS, *_TEXTS)
_WIDEST_COLUMN = 4.5  # inches: anything wider spans both columns of a paper


class FigureOptions(NamedTuple):
    """What a user may ask of any figure or table."""

    width: float = WIDTHS["double"]
    reference: Hashable = None  # what speed-ups are over

    @property
    def is_wide(self) -> bool:
        return self.width > _WIDEST_COLUMN


@dataclass(frozen=True)
class ReportItem(ABC):
    extensions: ClassVar[Sequence[str]] = _TEXTS

    title: str
    caption: str
    numbers: Sequence[Row]

    def save(self, folder: Path, name: str, options: FigureOptions) -> None:
        for extension, content in self.files(name, options, self.extensions).items():
            (folder / f"{name}.{extension}").write_bytes(content)

    def files(self, name: str, options: FigureOptions, wanted: Collection[str]) -> dict[str, bytes]:
        """The content for each of the extensions `wanted`."""
        columns = dict.fromkeys(column for row in self.numbers for column in row)
        numbers = (
            {column: rounded(v, 6) if isinstance(v, float) else v for column, v in row.items()}
            for row in self.numbers
        )
        texts = to_csv(numbers, columns), self.caption + "\n", self._float(name, options.is_wide)
        return {e: text.encode() for e, text in zip(_TEXTS, texts, strict=True) if e in wanted}

    @abstractmethod
    def _float(self, name: str, is_wide: bool) -> str: ...


@dataclass(frozen=True)
class Plot(ReportItem):
    extensions = EXTENSIONS

    figure: Figure

    def files(self, name: str, options: FigureOptions, wanted: Collection[str]) -> dict[str, bytes]:
        figure, files = self.figure, super().files(name, options, wanted)
        lacking = fonts.add_fallback_fonts(figure)
        if (engine := figure.get_layout_engine()) and not lacking:
            engine.execute(figure)  # once, rather than for each format
            figure.set_layout_engine(None)
        for extension in filter(wanted.__contains__, _FORMATS):
            if lacking and extension != "svg":  # an SVG is shown in its viewer's fonts
                fonts.spell_out(figure, lacking)
                lacking = set()
            figure.savefig(content := BytesIO(), format=extension, **_FORMATS[extension])
            files[extension] = content.getvalue()
        return files

    def _float(self, name: str, is_wide: bool) -> str:
        return latex.figure(name, self.caption, is_wide=is_wide)


@dataclass(frozen=True)
class Table(ReportItem):
    cells: Sequence[Sequence[str]]  # the headings first; a lone cell spans its row
    words: int  # how many columns, from the left, are not numbers

    def _float(self, name: str, is_wide: bool) -> str:
        return latex.table(name, self.caption, self.cells, self.words, is_wide=is_wide)
