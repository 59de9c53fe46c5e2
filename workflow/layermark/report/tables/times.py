"""Times and rates, each with as many digits as its interval supports."""

from itertools import islice

from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import distinct, grouped, timed
from layermark.analysis.table import Row
from layermark.report.captions import aliases, conditions, is_untuned, left_out, roof_remarks
from layermark.report.item import FigureOptions, Table
from layermark.report.numbers import Value, format_share, supported, time_of, time_unit
from layermark.report.picking import TIME_NUMBERS, mode_of, picked, slowest

_MOST_ROWS = 50
_NAMING = {"label": "Layer", "mode": "Mode", "n": "Batch"}


def draw(result_set: ResultSet, options: FigureOptions) -> Table | None:
    if not timed(result_set.rows):
        return None
    roofs = Roofs(result_set)
    rows = slowest(result_set.rows, _MOST_ROWS, "label", "setup", "mode", "n")
    rows = [
        row | {"share_of_roof": roofs.share_of(row)}
        for setup in grouped(rows, "setup").values()
        for own in grouped(setup, "label").values()
        for row in own
    ]
    naming = [name for name in _NAMING if name == "label" or len(distinct(rows, name)) > 1]
    unit, size = time_unit(max(row["median_us"] for row in timed(rows)) / 10)
    headings = [*map(_NAMING.__getitem__, naming), f"Time ({unit})", "95% interval"]
    cells = [[*(_name(row, column) for column in naming), *_time(row, size)] for row in rows]
    if options.is_wide:
        has_roof = any(distinct(rows, "share_of_roof"))
        headings += ["TFLOP/s", "GB/s", *["Of roof"] * has_roof]
        cells = [own + _rates(row)[: 2 + has_roof] for own, row in zip(cells, rows, strict=True)]
    if len(setups := grouped(rows, "setup")) > 1:
        lines = iter(cells)
        cells = [
            x for setup, own in setups.items() for x in (list(setup), *islice(lines, len(own)))
        ]
    same = {"mode": mode_of(rows[0]), "n": f"batch size {rows[0]['n']}"}
    caption = (
        ", ".join(
            ["Time of one call", *(text for name, text in same.items() if name not in naming)]
        )
        + "."
        + left_out(len(rows), len(result_set.rows), "rows, the slowest")
        + " An asterisk marks an untuned reference kernel." * any(map(is_untuned, rows))
        + roof_remarks(roofs, rows) * ("Of roof" in headings)
        + aliases(rows)
        + f" {conditions(result_set, rows)}"
    )
    numbers = picked(rows, (*TIME_NUMBERS, "tflops", "gb_per_s", "share_of_roof"))
    return Table("Times", caption, numbers, [headings, *cells], len(set(naming) - {"n"}))


def _name(row: Row, column: str) -> str:
    return mode_of(row) if column == "mode" else str(row[column])


def _time(row: Row, size: float) -> tuple[str, str]:
    if not (time := time_of(row)):
        return "", row["status"].replace("_", " ")
    centre, interval = supported(time.over(size))
    return "*" * is_untuned(row) + centre, interval


def _rates(row: Row) -> list[str]:
    if not (time := time_of(row)):
        return [""] * 3

    def rate(at_median: float) -> str:
        low, high = (end and at_median * time.centre / end for end in (time.high, time.low))
        return supported(Value(at_median, low, high))[0] if at_median else ""

    share = row["share_of_roof"]
    return [
        rate(row["tflops"] or 0),
        rate(row["gb_per_s"] or 0),
        format_share(share) if share else "",
    ]
