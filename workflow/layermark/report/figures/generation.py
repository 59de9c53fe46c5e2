"""A language model's time to the first token and tokens a second, by length and by batch size."""

from collections.abc import Iterator, Sequence

from layermark.analysis.generation import TokenBound, token_bounds
from layermark.analysis.result_set import ResultSet
from layermark.report.captions import caveats, conditions, left_out, omissions
from layermark.report.charts.lines import Knot, line_chart
from layermark.report.item import FigureOptions, Plot
from layermark.report.numbers import Value, plain, total_of
from layermark.report.style import ranked_looks

_MOST_SERIES = 4
_LAYERS, _MEMORY = "bound from the layers", "bound from memory bandwidth"


def draw(result_set: ResultSet, options: FigureOptions) -> Plot | None:
    if not (every := token_bounds(result_set)):
        return None
    has_one_model = len({each.generation.model for each in every}) == 1
    series: dict[str, list[TokenBound]] = {}
    for each in every:
        name = f"{each.generation.model}, " * (not has_one_model) + each.breakdown.setup
        series.setdefault(name, []).append(each)
    shown = dict(list(series.items())[:_MOST_SERIES])
    bounds = [each for own in shown.values() for each in own]
    knots, labels = [], {}
    for title, x_label, y_label, points in _panels(bounds):
        labels[title] = {"xlabel": x_label, "ylabel": y_label}
        for name, own in shown.items():
            knots += [k for x, each in points if each in own for k in _knots(title, name, x, each)]
    figure = line_chart(knots, list(labels), ranked_looks(shown), plain, options.width)
    for panel, own_labels in zip(figure.axes, labels.values(), strict=False):
        panel.set(**own_labels)
    sums = [each.breakdown for each in bounds]
    caption = omissions(sums) + (
        "Least time to the first token, and most tokens a second over the whole batch"
        + f", for {every[0].generation.model}" * has_one_model
        + ". Filled points are the sums of the layers, each timed alone; a runtime's own overheads"
        " come on top."
        + " Hollow points are what reading the weights and the cached keys and values once allows,"
        " at the measured memory bandwidth."
        * any(knot.hollow for knot in knots)
        + left_out(len(shown), len(series), "setups")
        + caveats(sums)
        + f" {conditions(result_set, [row for each in sums for row in each.rows])}"
    )
    return Plot("Generating tokens", caption, [each.columns for each in bounds], figure)


def _panels(
    bounds: Sequence[TokenBound],
) -> Iterator[tuple[str, str, str, list[tuple[int, TokenBound]]]]:
    """By length at the smallest batch size, and by batch size at the greatest length."""
    for is_prefill, phase, length, y_label in (
        (True, "Prefill", "prompt", "first token (ms)"),
        (False, "Decoding", "context", "tokens a second"),
    ):
        if not (own := [each for each in bounds if each.is_prefill == is_prefill]):
            continue
        batch, longest = min(e.batch_size for e in own), max(e.generation.length for e in own)
        by_length = [(e.generation.length, e) for e in own if e.batch_size == batch]
        yield f"{phase} at batch size {batch}", f"{length} length", y_label, by_length
        if any(each.batch_size != batch for each in own):
            by_batch = [(e.batch_size, e) for e in own if e.generation.length == longest]
            yield f"{phase} at {length} {longest:,}", "batch size", y_label, by_batch


def _knots(panel: str, series: str, x: int, bound: TokenBound) -> Iterator[Knot]:
    def plotted(time: Value) -> Value:
        if bound.is_prefill:
            return time.over(1e3)
        high, low = (end and bound.tokens_a_second(end) for end in (time.low, time.high))
        return Value(bound.tokens_a_second(time.centre), low, high)

    yield Knot(panel, series, _LAYERS, x, plotted(total_of(bound.layers_us)))
    if bound.memory_us:
        yield Knot(panel, series, _MEMORY, x, plotted(Value(bound.memory_us)), hollow=True)
