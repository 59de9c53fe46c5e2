"""report.html: one file, which needs no network."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layermark.analysis.comparison import Comparison
from layermark.analysis.labels import short_name
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import grouped
from layermark.analysis.summary import (
    FLAG_MEANINGS,
    FLAG_REMEDIES,
    describe_ceiling,
    flags_of,
    notes_on,
    tally,
)
from layermark.report.item import ReportItem, Table
from layermark.report.numbers import format_bytes, format_share, format_time, plain
from layermark.report.page.coverage import Coverage
from layermark.report.page.findings import findings, noise_floor


class Shown(NamedTuple):
    title: str
    caption: str
    table: Table | None
    image: str

    @classmethod
    def of(cls, report_item: ReportItem, svg: Path) -> Self:
        if isinstance(report_item, Table):
            return cls(report_item.title, report_item.caption, report_item, "")
        return cls(
            report_item.title, report_item.caption, None, b64encode(svg.read_bytes()).decode()
        )


def render_page(
    result_set: ResultSet,
    report_items: Mapping[str, Shown],
    comparison: Comparison | None,
    since_baseline: Shown | None,
) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        **{"time": format_time, "bytes": format_bytes, "share": format_share, "plain": plain},
        **{"notes": notes_on, "ceiling": describe_ceiling, "short": short_name},
    }
    absent = [row for row in result_set.failures if row["status"] == "unavailable"]
    return templates.get_template("page.html").render(
        result_set=result_set,
        findings=findings(result_set, comparison),
        noise_floor=noise_floor(result_set),
        statuses=tally(row["status"] for row in result_set.rows),
        flags=Counter(flags_of(result_set.rows)),
        meanings=FLAG_MEANINGS,
        remedies=FLAG_REMEDIES,
        unavailable=grouped(absent, "results", "contender", "reason"),
        failures=[row for row in result_set.failures if row["status"] != "unavailable"],
        coverage=Coverage(result_set),
        report_items=report_items,
        comparison=comparison,
        since_baseline=since_baseline,
        roofs=Roofs(result_set),
    )
