"""What `layermark run` tells the Snakefile. It goes by the environment, which jobs inherit."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, unquote

CONFIG_FILES_VARIABLE = "LAYERMARK_CONFIG_FILES"
_QUIET_VARIABLE = "LAYERMARK_QUIET"


def hand_over(files: Sequence[Path], *, is_quiet: bool) -> None:
    """Snakemake is not shown the config files, since it would parse them by rules of its own.

    It takes `name: 2026-13-45` for a bad date, reads only UTF-8, and names no line of a fault.
    """
    paths = (quote(os.fsencode(file.absolute())) for file in files)
    os.environ[CONFIG_FILES_VARIABLE] = " ".join(paths)
    os.environ[_QUIET_VARIABLE] = "1" if is_quiet else ""


def config_files() -> list[Path]:
    words = os.environ.get(CONFIG_FILES_VARIABLE, "").split()
    return [Path(unquote(word, errors="surrogateescape")) for word in words]


def is_quiet() -> bool:
    return bool(os.environ.get(_QUIET_VARIABLE))
