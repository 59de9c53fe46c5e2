"""Floats that a paper can \\input. They are ASCII, and need only graphicx and booktabs."""

import re
import unicodedata
from collections.abc import Sequence

_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # In braces these begin no optional argument, ligature or shorthand of babel.
    **{character: f"{{{character}}}" for character in "[]*`"},
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"µ": r"\textmu{}", "…": r"\dots{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}"},
    **{"\N{MULTIPLICATION SIGN}": r"$\times$", "\N{EN DASH}": "--"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escaped(text: str) -> str:
    """A character that pdfLaTeX has no glyph for is shown as its code point."""
    characters = unicodedata.normalize("NFC", " ".join(text.split()))
    return "-{}".join("".join(map(_character, part)) for part in re.split("-(?=-)", characters))


def _character(character: str) -> str:
    if character in _SPECIAL or " " <= character <= "~":
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def figure(name: str, caption: str, *, is_wide: bool) -> str:
    body = [f"\\includegraphics{{{name}.pdf}}", _caption(caption, f"fig:{name}")]
    return _float("figure", body, is_wide)


def table(
    name: str, caption: str, cells: Sequence[Sequence[str]], words: int, *, is_wide: bool
) -> str:
    def line(texts: Sequence[str]) -> str:
        if len(texts) == 1:
            span = rf"\multicolumn{{{len(cells[0])}}}{{@{{}}l}}"
            return rf"\addlinespace{span}{{\itshape {escaped(texts[0])}}} \\"
        return " & ".join(map(escaped, texts)) + r" \\"

    alignment = "l" * words + "r" * (len(cells[0]) - words)
    body = [
        _caption(caption, f"tab:{name}"),
        r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # only if too wide
        f"\\begin{{tabular}}{{@{{}}{alignment}@{{}}}}",
        *(r"\toprule", line(cells[0]), r"\midrule"),
        *map(line, cells[1:]),
        *(r"\bottomrule", r"\end{tabular}}"),
    ]
    return _float("table", body, is_wide)


def _caption(caption: str, label: str) -> str:
    return f"\\caption{{{escaped(caption)}}}\\label{{{label}}}"


def _float(kind: str, body: Sequence[str], is_wide: bool) -> str:
    kind += "*" * is_wide
    return "\n".join([f"\\begin{{{kind}}}", r"\centering", *body, f"\\end{{{kind}}}", ""])
