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

_MOST_LISTS, _MOST_ROWS = 4, 8


def draw(result_set: ResultSet, options: FigureOptions) -> Table | None:
    every = headroom_by_workload(result_set)
    shown = {title: every[title][:_MOST_ROWS] for title in list(every)[:_MOST_LISTS]}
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
        f"Time that could be won back{f' in {next(iter(shown))}' * (len(shown) == 1)}, over all of "
        "a layer's calls."
        + " To roof: if it ran at the best rates that were measured on the device."
        * ("To roof" in headings)
        + " To rival: with a clearly faster backend, layout or algorithm that was measured on the "
        "same device, converting layouts aside."
        * ("To rival" in headings)
        + left_out(len(listed), sum(map(len, every.values())), "cases, those with the most")
        + " Times that other work disturbed are left out."
        * ("contended" in flags_of(result_set.rows))
        + roof_remarks(Roofs(result_set), [each.part.row for each in listed])
        + f" {conditions(result_set, [each.part.row for each in listed])}"
    )
    numbers = [{"workload": title} | _numbers(e) for title, own in shown.items() for e in own]
    words = sum(heading in ("Layer", "Mode", "Rival") for heading in headings)
    return Table("What could be won back", caption, numbers, cells, words)


def _cells(each: Headroom, result_set: ResultSet, *, is_wide: bool) -> dict[str, str]:
    part = each.part
    extra = {
        "Rival": result_set.setups.of(each.rival) if each.rival else "",
        "Calls": f"{part.calls:,}",
        "Of roof": format_share(each.share_of_roof) if each.share_of_roof else "",
    }
    gains = {"Time": part.time_us, "To roof": each.to_roof_us, "To rival": each.to_rival_us}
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
