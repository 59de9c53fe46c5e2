"""layermark run"""

import os
import sys

import typer

from layermark.pipeline import BUNDLE

COMMAND_SETTINGS = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "options_metavar": "[SNAKEMAKE ARGS]",
}


def run(context: typer.Context) -> None:
    """Run the workflow on config/config.yaml. Arguments go to Snakemake."""
    # The last one wins, so a user's own --cores stands.
    defaults = ["--cores", "all", "--snakefile", str(BUNDLE / "Snakefile")]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *defaults, *context.args])
