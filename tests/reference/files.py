"""Which files are generated, and what each should hold today."""

import re

from layermark.pipeline import CONFIG_SCHEMA
from tests.reference import schema, support, tables
from tests.study import CHECKOUT

SCHEMA = CHECKOUT / CONFIG_SCHEMA
# In each page, the text between `<!-- make docs: NAME -->` and `<!-- end -->` is replaced.
_BLOCKS = {
    "config/README.md": (tables.settings, tables.axes, tables.entry_keys),
    "docs/commands.md": (tables.commands,),
    "docs/layer-keys.md": (tables.shape, tables.layers),
    "docs/results.md": (tables.columns, tables.statuses, tables.flags),
    "docs/support.md": (support.by_layer, support.by_axis),
}
GENERATED = [*(CHECKOUT / page for page in _BLOCKS), SCHEMA]


def current_text(path):
    if path == SCHEMA:
        return schema.text()
    text = path.read_text(encoding="utf-8")
    for block in _BLOCKS[str(path.relative_to(CHECKOUT))]:
        start = f"<!-- make docs: {block.__name__} -->\n"
        found = re.search(f"{start}(.*?)<!-- end -->", text, re.DOTALL)
        assert found, f"{path} has lost its line {start}"
        text = f"{text[: found.start(1)]}\n{block()}\n{text[found.end(1) :]}"
    return text
