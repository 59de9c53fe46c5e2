"""layermark run"""

import gc
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import typer

from layermark.config.keys import read_keys
from layermark.pipeline import BUNDLE

_SLURM = "profiles/slurm"
COMMAND_SETTINGS = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "options_metavar": "[SNAKEMAKE ARGS]",
}


def run(context: typer.Context) -> None:
    """Run the workflow on config/config.yaml. Arguments go to Snakemake."""
    # Snakemake opens these before the workflow does, and names no line of a file that is bad.
    for path in _config_files(context.args):
        read_keys(path)
    # The last one wins, so a user's own --cores stands.
    defaults = ["--cores", "all", "--snakefile", str(BUNDLE / "Snakefile")]
    arguments = map(_with_bundled_profile, context.args)
    sys.argv = ["snakemake", *defaults, *arguments]
    gc.disable()  # a fifth of Snakemake's start would go to collections that find nothing
    main = import_module("snakemake.cli").main
    gc.freeze()
    gc.enable()
    main()


def _with_bundled_profile(argument: str) -> str:
    """A folder without a profiles/slurm of its own gets the one that comes with the package."""
    if argument.removeprefix("--profile=").rstrip("/") == _SLURM and not Path(_SLURM).exists():
        return argument.replace(_SLURM, str(BUNDLE / _SLURM))
    return argument


def _config_files(arguments: Sequence[str]) -> Sequence[Path]:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", type=Path, default=[])
    return list(parser.parse_known_args(arguments)[0].configfile)
