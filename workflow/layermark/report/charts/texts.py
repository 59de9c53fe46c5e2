"""Changing the words of a chart that is already drawn."""

from collections.abc import Callable, Mapping

from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter

from layermark.report.charts.frame import LINE_INCHES, add_legend, lines_in, wrapped

_PARTS = ", "  # as in the legend entry "onednn, bf16"


def rewrite_texts(figure: Figure, rewrite: Callable[[str], str]) -> None:
    for text in figure.findobj(Text):
        text.set_text(rewrite(text.get_text()))
    # A tick's label is made anew at each drawing. Panels that share an axis share its formatter.
    for axis in {id(axis.major): axis for axis in figure.findobj(Axis)}.values():
        if isinstance(old := axis.get_major_formatter(), FuncFormatter):
            axis.set_major_formatter(lambda *tick, spell=old.func: rewrite(spell(*tick)))


def phrases_in(figure: Figure) -> set[str]:
    """What `rename_phrases` can change: whole legend entries, titles and labels, or their parts."""
    texts = {_unwrapped(text.get_text()) for text in figure.findobj(Text)} - {""}
    return texts | {part for text in texts for part in text.split(_PARTS)}


def rename_phrases(figure: Figure, names: Mapping[str, str]) -> None:
    def rename(text: str) -> str:
        old = _unwrapped(text)
        new = names.get(old) or _PARTS.join(names.get(part, part) for part in old.split(_PARTS))
        return text if new == old else wrapped(new, 0.4 * figure.get_figwidth())

    rewrite_texts(figure, rename)
    for legend in list(figure.legends):  # longer names may need fewer columns
        keys = [key for key in legend.legend_handles if key]
        labels = [_unwrapped(text.get_text()) for text in legend.texts]
        height = legend.get_window_extent().height / figure.dpi
        legend.remove()
        figure.set_figheight(figure.get_figheight() - height + 0.05)
        add_legend(figure, keys, labels)


def _unwrapped(text: str) -> str:
    return text.replace("-\n", "-").replace("\n", " ")


def set_title(figure: Figure, title: str) -> None:
    """The title goes above the legend, and the figure grows to hold it."""
    title = wrapped(title, 0.85 * figure.get_figwidth())
    figure.set_figheight(figure.get_figheight() + 0.08 + LINE_INCHES * lines_in([title]))
    if figure.legends:  # matplotlib would draw a figure's title over its legend
        figure.legends[0].set_title(title)
        figure.legends[0].get_title().set(fontweight="bold", multialignment="center")
    else:
        figure.suptitle(title, size="medium", weight="bold")


def set_label(figure: Figure, axis: str, label: str) -> None:
    """`axis` is x or y. The label takes the place of each panel's own, or else is shared."""
    own = [getattr(panel, f"{axis}axis").label for panel in figure.axes]
    inches = figure.get_figwidth() if axis == "x" else figure.get_figheight()
    label = wrapped(label, 0.7 * inches)
    if len(own) == 1:
        own[0].set_text(label)
        return
    for text in own:
        text.set_text("")
    (figure.supxlabel if axis == "x" else figure.supylabel)(label)
