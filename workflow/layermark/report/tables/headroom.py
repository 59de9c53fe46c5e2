"""The layers ranked by the time that could be won back."""

from layermark.analysis.headroom import Headroom, headroom_by_workload
from layermark.analysis.labels import short_name
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.summary import flags_of
from layermark.analysis.table import Row
from layermark.report.captions import conditions, left_out, roof_remarks
from layermark.report.item import FigureOptions, Table
from layermark.report.numbers import format_share, format_time
from layermark.report.picking import mode_of

_MOST_LISTS, _MOST_ROWS, _MOST_LINES = 12, 8, 44
_AT_ROOF, _WITH_RIVAL = "Saving at the roof", "Saving with faster setup"


def draw(result_set: ResultSet, options: FigureOptions) -> Table | None:
    every = headroom_by_workload(result_set)
    titles = list(every)[:_MOST_LISTS]
    shown = {t: every[t][: min(_MOST_ROWS, _MOST_LINES // len(titles) - 1)] for t in titles}
    listed = [each for own in shown.values() for each in own]
    if not any(each.gain_us for each in listed):
        return None
    rows = [_cells(each, result_set, is_wide=options.is_wide) for each in listed]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    lines = iter([row[heading] for heading in headings] for row in rows)
    cells = [headings]
    for title, own in shown.items():
        cells += [[title]] * (len(shown) > 1) + [next(lines) for _ in own]
    caption = (
        f"Time that could be saved{f' in {next(iter(shown))}' * (len(shown) == 1)}, over all of "
        "a layer's calls."
        + " The roof is the best rate of arithmetic or of copying that was measured on the device."
        * (_AT_ROOF in headings)
        + " A faster setup is a contender, layout or algorithm that was clearly faster on the same "
        "device, converting layouts aside."
        * (_WITH_RIVAL in headings)
        + left_out(len(listed), sum(map(len, every.values())), "cases, those with the most")
        + left_out(len(shown), len(every), "lists")
        + " Times that other work disturbed are left out."
        * ("contended" in flags_of(result_set.rows))
        + roof_remarks(Roofs(result_set), [each.part.row for each in listed])
        + f" {conditions(result_set, [each.part.row for each in listed])}"
    )
    numbers = [{"workload": title} | _numbers(e) for title, own in shown.items() for e in own]
    words = sum(heading in ("Layer", "Mode", "Faster setup") for heading in headings)
    return Table("Time that could be saved", caption, numbers, cells, words)


def _cells(each: Headroom, result_set: ResultSet, *, is_wide: bool) -> dict[str, str]:
    part = each.part
    extra = {
        "Faster setup": result_set.setups.of(each.rival) if each.rival else "",
        "Calls": f"{part.calls:,}",
        "Of roof": format_share(each.share_of_roof) if each.share_of_roof else "",
    }
    gains = {"Time": part.time_us, _AT_ROOF: each.to_roof_us, _WITH_RIVAL: each.to_rival_us}
    return (
        {"Layer": short_name(part.name), "Mode": mode_of(part.row)}
        | (extra if is_wide else {})
        | {heading: format_time(time) if time else "" for heading, time in gains.items()}
    )


def _numbers(each: Headroom) -> Row:
    part = each.part
    return {
        **{"name": part.name, "mode": part.row["mode"], "calls": part.calls},
        **{"time_us": part.time_us, "share_of_roof": each.share_of_roof},
        **{"to_roof_us": each.to_roof_us, "to_rival_us": each.to_rival_us},
        **{"rival": each.rival and each.rival["setup"], "case": part.row["case"]},
    }
