"""report.html: one file, which needs no network and has every download inside it."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layermark.analysis.generation import token_bounds
from layermark.analysis.labels import short_name
from layermark.analysis.race import Duel
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.rows import grouped
from layermark.analysis.summary import FLAG_MEANINGS, FLAG_REMEDIES, describe_ceiling, flags_of
from layermark.analysis.table import to_csv, widened
from layermark.analysis.trust import trust_in
from layermark.report.generation import generation_lines
from layermark.report.item import ReportItem, Table
from layermark.report.page import answers, listings
from layermark.report.page.coverage import Coverage

SINCE_BASELINE = "speedup_over_baseline"
_TOO_LARGE = "out_of_memory"
_OF_CHANGES = (SINCE_BASELINE, "speedup_by_machine", "speedup_by_backend")
_DOWNLOADS = {
    "pdf": ("PDF", "application/pdf"),
    "svg": ("SVG", "image/svg+xml"),
    "csv": ("CSV", "text/csv;charset=utf-8"),
    "tex": ("LaTeX", "application/x-tex"),
}


class Download(NamedTuple):
    label: str
    file_name: str
    address: str  # a data: URL, which holds the whole file

    @classmethod
    def of(cls, name: str, extension: str, content: bytes) -> Self:
        label, kind = _DOWNLOADS[extension]
        address = f"data:{kind};base64,{b64encode(content).decode()}"
        return cls(label, f"{name}.{extension}", address)


class Shown(NamedTuple):
    name: str
    title: str
    caption: str
    table: Table | None
    downloads: Mapping[str, Download]  # by extension

    @classmethod
    def of(cls, item: ReportItem, folder: Path, name: str) -> Self:
        downloads = {
            extension: Download.of(name, extension, (folder / f"{name}.{extension}").read_bytes())
            for extension in _DOWNLOADS
            if extension in item.extensions
        }
        title = "Speed-up over the baseline" if name == SINCE_BASELINE else item.title
        return cls(name, title, item.caption, item if isinstance(item, Table) else None, downloads)


def render_page(result_set: ResultSet, shown: Mapping[str, Shown], duels: Sequence[Duel]) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"ceiling": describe_ceiling, "short": short_name}
    trust, roofs = trust_in(result_set), Roofs(result_set)
    failures = [*result_set.failures, *(r for r in result_set.rows if r["status"] == _TOO_LARGE)]
    absent = [row for row in failures if row["status"] == "unavailable"]
    # The page's own listings take the place of the tables `changes` and `times`.
    listed = (*_OF_CHANGES, "changes", "times")
    return templates.get_template("page.html").render(
        result_set=result_set,
        dates=answers.dates(result_set),
        machines=answers.machines(result_set),
        trust=trust,
        changes=[(answers.Change.of(duel), listings.of_changes(duel)) for duel in duels],
        tokens=generation_lines(bounds) if (bounds := token_bounds(result_set)) else [],
        costs=list(answers.costs(result_set, is_busy=trust.is_busy)),
        advice=answers.advice(result_set, is_busy=trust.is_busy),
        noise_floor=answers.noise_floor(result_set),
        flags=Counter(flags_of(result_set.rows)),
        meanings=FLAG_MEANINGS,
        remedies=FLAG_REMEDIES,
        unavailable=grouped(absent, "results", "contender", "reason"),
        failures=[row for row in failures if row["status"] != "unavailable"],
        coverage=Coverage(result_set),
        shown=shown,
        of_changes=[shown[name] for name in _OF_CHANGES if name in shown],
        others=[each for name, each in shown.items() if name not in listed],
        all_rows=listings.of_results(result_set, duels, roofs),
        all_downloads=_of_all_rows(result_set, shown.get("times")),
        roofs=roofs,
    )


def _of_all_rows(result_set: ResultSet, times: Shown | None) -> dict[str, Download]:
    folders = result_set.folders.items()
    rows, columns = widened([r | {"results": name} for name, each in folders for r in each.rows])
    table = to_csv(rows, [*["results"] * (len(folders) > 1), *columns])
    own = {"csv": Download.of("results", "csv", table.encode())}
    return {**times.downloads, **own} if times else own
