"""The manual agrees with the code, and its links lead somewhere."""

import re
from functools import cache

import pytest

from layermark.analysis.comparison import COMPARISON_COLUMNS
from layermark.analysis.narrowing import FILTERS
from layermark.analysis.speedup import Verdict
from layermark.backends import NAMES
from layermark.layers._curves import CURVES
from layermark.measure.counters_ncu import METRICS
from layermark.report import paper
from layermark.report.catalogue import REPORT_ITEMS
from layermark.workloads import suites
from layermark.workloads.readers.miopen_flags import OPERATIONS
from tests.reference.pages import MANUAL, prose_of
from tests.study import CHECKOUT

# What the pages list by hand. tests/reference/ generates the other lists.
LISTED = {
    "docs/backends.md": NAMES,
    "docs/comparing.md": [*COMPARISON_COLUMNS, *Verdict],
    "docs/layers.md": CURVES,
    "docs/reports.md": [*REPORT_ITEMS, *paper.KEYS, *FILTERS],
    "docs/profiling.md": [c for c in METRICS if "stall" not in c and "utilisation" not in c],
    "docs/sources.md": [*suites.NAMES, *OPERATIONS],
}


@pytest.mark.parametrize("page", LISTED)
def test_nothing_is_left_out(page):
    text = (CHECKOUT / page).read_text()
    assert [word for word in LISTED[page] if f"`{word}`" not in text] == []


@cache
def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = (page.parent / name).resolve() if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page))


def test_every_link_leads_somewhere():
    links = [(link, page) for page in MANUAL for link in links_of(page)]
    assert len(links) > 100
    broken = [(link, page) for link, page in links if not leads_somewhere(link, page)]
    assert [f"{page.relative_to(CHECKOUT)}: {link}" for link, page in broken] == []


def test_the_pages_that_messages_cite_exist():
    files = [*CHECKOUT.glob("workflow/**/*.py"), *CHECKOUT.glob("config/*.yaml")]
    texts = (file.read_text() for file in files)
    cited = {link for text in texts for link in re.findall(r"(?:docs|config)/[\w-]+\.md", text)}
    assert cited
    assert [link for link in cited if not leads_somewhere(link, CHECKOUT / "README.md")] == []


def test_the_files_that_the_walk_through_the_code_names_exist():
    text = prose_of(CHECKOUT / "docs/architecture.md") + prose_of(CHECKOUT / "CONTRIBUTING.md")
    paths = {path for path in re.findall(r"`(\w+/[\w/]+\.py)`", text) if "NAME" not in path}
    roots = (CHECKOUT, CHECKOUT / "workflow/layermark")
    assert len(paths) > 20
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_the_index_lists_every_page():
    index = CHECKOUT / "docs/README.md"
    pages = {page.name for page in index.parent.glob("*.md")}
    assert pages - {index.name, *links_of(index)} == set()
