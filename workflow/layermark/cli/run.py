"""layermark run"""

import gc
import re
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from layermark.core.errors import BadInput
from layermark.core.values import shorten
from layermark.pipeline import BUNDLE
from layermark.pipeline.handover import hand_over

_SLURM = "profiles/slurm"
_FILE_FLAGS = ("--configfile", "--configfiles")
_SETTING_FLAGS = ("--config", "-C")
COMMAND_SETTINGS = {
    "context_settings": {"allow_extra_args": True, "ignore_unknown_options": True},
    "options_metavar": "[OPTIONS] [TARGET]... [SNAKEMAKE'S OPTIONS]",
}
_VERBOSE = "Show Snakemake's own messages too. Given twice, also its debugging output."


def run(
    context: typer.Context,
    verbose: Annotated[int, typer.Option("--verbose", count=True, help=_VERBOSE)] = 0,
) -> None:
    """Measure what config/config.yaml lists, and write the table and the report.

    Other arguments go to Snakemake. The usual ones are `--configfile FILE`, `--config KEY=VALUE`,
    `--dry-run`, `--forceall`, `-R retry` and the target `figures`.
    """
    given = sort_arguments(context.args)
    hand_over(given.config_files, is_quiet=not verbose)
    # The last one wins, so a user's own --cores stands.
    defaults = ["--verbose"] * (verbose > 1) + ["--cores", "all"]
    defaults += ["--snakefile", str(BUNDLE / "Snakefile")]
    sys.argv = ["snakemake", *defaults, *given.targets, *map(_with_bundled_profile, given.others)]
    _check_slurm_plugin(sys.argv)
    gc.disable()  # a fifth of Snakemake's start would go to collections that find nothing
    main = import_module("snakemake.cli").main
    gc.freeze()
    gc.enable()
    main()


class Arguments(NamedTuple):
    config_files: list[Path]
    targets: list[str]  # those that stood behind a list of configs or of settings
    others: list[str]


def sort_arguments(words: Sequence[str]) -> Arguments:
    """Snakemake would take `figures` in `--configfile f.yaml figures` for a second config."""
    given, flag, taken = Arguments([], [], []), "", 0
    for word in words:
        if word.startswith("-"):
            flag, _, value = word.partition("=")
            taken = 0
            if flag not in _FILE_FLAGS:
                given.others.append(word)
                continue
            given.config_files.clear()  # the last flag wins, as in Snakemake
            if not (word := value):
                continue
        if flag in _FILE_FLAGS and not (taken and _is_target(Path(word))):
            given.config_files.append(Path(word))
        elif flag in _FILE_FLAGS or (flag in _SETTING_FLAGS and taken and "=" not in word):
            given.targets.append(word)
        elif flag in _SETTING_FLAGS and not re.match(r"[A-Za-z_][\w-]*\w=", word):
            raise BadInput(f"{flag} takes KEY=VALUE, such as rounds=3, not {shorten(word)}")
        else:
            given.others.append(word)
        taken += 1
    return given


def _is_target(word: Path) -> bool:
    """A target is a rule's name, or a file that the workflow makes."""
    if word.parts[:1] == ("results",):
        return word.suffix not in (".yaml", ".yml")
    return str(word).isidentifier() and not word.is_file()


def _check_slurm_plugin(arguments: Sequence[str]) -> None:
    """Without it, Snakemake prints its whole usage and calls `slurm` an invalid choice."""
    paths = (Path(each.removeprefix("--profile="), "config.yaml") for each in arguments)
    profiles = (path.read_bytes() for path in paths if path.match(f"{_SLURM}/*") and path.is_file())
    is_needed = any(re.search(rb"(?m)^executor: *slurm\s", text) for text in profiles)
    if is_needed and not find_spec("snakemake_executor_plugin_slurm"):
        raise BadInput(
            f"{_SLURM} needs the extra layermark[slurm]: "
            "pip install snakemake-executor-plugin-slurm"
        )


def _with_bundled_profile(argument: str) -> str:
    """A folder without a profiles/slurm of its own gets the one that comes with the package."""
    if argument.removeprefix("--profile=").rstrip("/") == _SLURM and not Path(_SLURM).exists():
        return argument.replace(_SLURM, str(BUNDLE / _SLURM))
    return argument
