"""The reference pages name everything that users can type or read."""

import pytest

from layermark.analysis.comparison import COMPARISON_COLUMNS
from layermark.analysis.narrowing import FILTERS
from layermark.analysis.speedup import Verdict
from layermark.analysis.summary import FLAG_MEANINGS
from layermark.analysis.table import COLUMNS
from layermark.backends import NAMES
from layermark.config.axes import PARSERS
from layermark.config.keys import SECTIONS, SETTINGS
from layermark.core.layer import shorthand
from layermark.core.result import Status
from layermark.layers import KINDS, layer_type
from layermark.measure.counters_ncu import METRICS
from layermark.report import paper
from layermark.report.catalogue import REPORT_ITEMS
from layermark.workloads import suites
from layermark.workloads.readers.miopen_flags import OPERATIONS
from tests import support_table
from tests.study import CHECKOUT

LAYER_KEYS = {shorthand(key) for kind in KINDS for key in layer_type(kind).parsers()}
PAGES = {
    "config/README.md": [*SETTINGS, *SECTIONS, *PARSERS],
    "docs/backends.md": NAMES,
    "docs/comparing.md": [*COMPARISON_COLUMNS, *Verdict],
    "docs/reports.md": [*REPORT_ITEMS, *paper.KEYS, *FILTERS],
    "docs/layers.md": [*KINDS, *LAYER_KEYS],
    "docs/profiling.md": [c for c in METRICS if "stall" not in c and "utilisation" not in c],
    "docs/sources.md": [*suites.NAMES, *OPERATIONS],
    "docs/results.md": [*COLUMNS, *FLAG_MEANINGS, *Status],
}


@pytest.mark.parametrize("page", PAGES)
def test_nothing_is_left_out(page):
    text = (CHECKOUT / page).read_text()
    assert [word for word in PAGES[page] if f"`{word}`" not in text] == []


def test_the_support_table_is_current():
    written = support_table.PAGE.read_text(encoding="utf-8")
    assert written == support_table.page(), "run `python -m tests.support_table`"
