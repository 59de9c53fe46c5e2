"""Text in scripts that the figures' font lacks, such as Chinese."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findSystemFonts, fontManager, get_font
from matplotlib.text import Text

from layermark.analysis.labels import clipped
from layermark.core.errors import warn
from layermark.report.charts.texts import rewrite_texts

_LEAST_CLIP = 30  # characters


def add_fallback_fonts(figure: Figure) -> set[str]:
    """Gives the figure's text the installed fonts that it needs. Returns what none of them has."""
    texts = figure.findobj(Text)
    lacking = _lacking(FontProperties(), "".join(text.get_text() for text in texts))
    families = ["sans-serif"]
    for family in _families() if lacking else ():
        if lacking and (rest := _lacking(FontProperties(family=[family]), lacking)) != lacking:
            families.append(family)
            lacking = rest
    for text in texts:
        text.set_fontfamily(families)
    return lacking


def spell_out(figure: Figure, lacking: set[str]) -> None:
    """Replaces each of these characters by its code point, which tells names apart."""

    def spelt(line: str) -> str:
        whole = "".join(f"[U+{ord(each):04X}]" if each in lacking else each for each in line)
        return clipped(whole, max(len(line), _LEAST_CLIP))

    rewrite_texts(figure, lambda text: "\n".join(map(spelt, text.split("\n"))))
    warn(
        f"no installed font has {''.join(sorted(lacking)[:10])}, so PDF and PNG figures show code "
        "points instead. Install a font that has them, such as Noto Sans CJK"
    )


def _lacking(font: FontProperties, characters: Iterable[str]) -> set[str]:
    face = get_font(fontManager.findfont(font))
    return {each for each in set(characters) - {"\n"} if not face.get_char_index(ord(each))}


@cache
def _families() -> list[str]:
    """Sans-serif fonts first. Not emoji, which are bitmaps, or Last Resort, which has boxes."""
    known = {entry.fname for entry in fontManager.ttflist}
    for path in sorted(set(findSystemFonts()) - known):  # installed since matplotlib last looked
        with suppress(OSError, RuntimeError, NotImplementedError):
            fontManager.addfont(path)
    upright = (e for e in fontManager.ttflist if (e.style, e.weight) == ("normal", 400))
    names = {e.name for e in upright if "Emoji" not in e.name and "Last Resort" not in e.name}
    return sorted(names, key=lambda name: ("Sans" not in name, name))
