"""report.html: one file, which needs no network."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layermark.analysis.comparison import Comparison
from layermark.analysis.labels import short_name
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import grouped
from layermark.analysis.summary import FLAG_MEANINGS, describe_ceiling, flags_of, notes_on, tally
from layermark.analysis.survey import Survey
from layermark.report.exhibit import Exhibit, Table
from layermark.report.numbers import format_bytes, format_share, format_time, plain
from layermark.report.page.coverage import Coverage
from layermark.report.page.findings import findings, noise_floor


class Shown(NamedTuple):
    title: str
    caption: str
    table: Table | None
    image: str

    @classmethod
    def of(cls, exhibit: Exhibit, svg: Path) -> Self:
        if isinstance(exhibit, Table):
            return cls(exhibit.title, exhibit.caption, exhibit, "")
        return cls(exhibit.title, exhibit.caption, None, b64encode(svg.read_bytes()).decode())


def render_page(
    survey: Survey,
    exhibits: Mapping[str, Shown],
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
    absent = [row for row in survey.failures if row["status"] == "unavailable"]
    return templates.get_template("page.html").render(
        survey=survey,
        findings=findings(survey, comparison),
        noise_floor=noise_floor(survey),
        statuses=tally(row["status"] for row in survey.rows),
        flags=Counter(flags_of(survey.rows)),
        meanings=FLAG_MEANINGS,
        unavailable=grouped(absent, "results", "backend", "reason"),
        failures=[row for row in survey.failures if row["status"] != "unavailable"],
        coverage=Coverage(survey),
        exhibits=exhibits,
        comparison=comparison,
        since_baseline=since_baseline,
        roofs=Roofs(survey),
    )
