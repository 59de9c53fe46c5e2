"""What the fork server of `tests.forked` does once, so that no command of a test has to."""

import gc
from importlib import import_module

import snakemake.cli
from matplotlib import font_manager

from layermark.backends import NAMES
from layermark.cli._main import COMMANDS

_MODULES = (
    *("pytest", "smart_open", "snakemake.storage", "snakemake.executors.local"),
    *("fontTools.subset", "fontTools.ttLib", "PIL.PngImagePlugin"),
    *(f"layermark.backends.{name}" for name in NAMES),
    *(f"matplotlib.backends.backend_{name}" for name in ("agg", "pdf", "svg")),
    *(f"layermark.cli.{name}" for name in COMMANDS),
    *(
        f"layermark.pipeline.{name}"
        for name in ("console", "counters", "figures", "jobs", "messages")
    ),
    *("layermark.report.build", "layermark.report.paper"),
)

for module in _MODULES:
    import_module(module)
snakemake.cli.get_argument_parser()  # which finds the plugins
font_manager.findfont("DejaVu Sans")
gc.freeze()  # or each fork would copy every page that a collection touches
