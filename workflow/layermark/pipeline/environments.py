"""The conda environment of each backend's jobs."""

import re
from pathlib import Path

from layermark.backends import backend_type
from layermark.config.yaml_nodes import Node
from layermark.core.errors import BadInput
from layermark.core.values import digest, shorten
from layermark.pipeline import BUNDLE
from layermark.workloads.text import find_file, read_utf8

_SUFFIXES = (".yaml", ".yml")  # by which Snakemake knows a file from a name
_MOST_BYTES = 1 << 20


def environment_of(backend: str, chosen: Node | None) -> str:
    """As a `conda:` directive takes it: a file, or an existing environment's folder or name."""
    bundled = {path.stem: str(path) for path in BUNDLE.glob("envs/*.yaml")}
    if not chosen:
        return bundled[backend_type(backend).environment]
    text = chosen.text()
    if text in bundled:
        return bundled[text]
    if re.fullmatch(r"\w[\w.+-]*", text) and not text.endswith(_SUFFIXES):
        return text
    path = find_file(text, Path(chosen.place.source).parent)
    if not path or not (path if text.endswith(_SUFFIXES) else path / "bin/python").is_file():
        problem = f"is not {', '.join(sorted(bundled))}, a .yaml file or an environment with Python"
    elif re.search(r"[{}]" if path.is_file() else r"[{}'\"$`]", str(path.absolute())):
        problem = "has a character in its path that Snakemake would not pass on as it is"
    else:
        return str(path.absolute())
    raise BadInput(f"{backend}: {shorten(text)} {problem}", chosen.place)


def fingerprint(environment: str) -> str:
    is_file = environment.endswith(_SUFFIXES)
    return digest(read_utf8(Path(environment), _MOST_BYTES) if is_file else environment)
