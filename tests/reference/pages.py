"""The manual's pages, taken apart into prose and fenced blocks."""

import re

from tests.study import CHECKOUT

_PATTERNS = ("*.md", "docs/*.md", "config/*.md", "benchmarks/*.md", "results/published/*.md")
MANUAL = sorted(page for pattern in _PATTERNS for page in CHECKOUT.glob(pattern))
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def blocks_of(page):
    """The language and the text of each fenced block."""
    return _FENCED.findall(page.read_text(encoding="utf-8"))
