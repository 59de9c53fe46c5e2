"""layermark init"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.core.errors import BadInput, Place, writing_to
from layermark.pipeline import BUNDLE, DEFAULT_CONFIG

_CLONE_ONLY = " config/README.md describes all the keys."


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The study's folder.")] = Path(),
) -> None:
    """Write a commented config/config.yaml to start from."""
    path = folder / DEFAULT_CONFIG
    if path.exists():
        raise BadInput("exists already, and was left as it is", Place(str(path)))
    # Those figures are of the results that come with a clone.
    text, _, _ = (BUNDLE / DEFAULT_CONFIG).read_text(encoding="utf-8").partition("\nfigures:")
    text = text.replace(_CLONE_ONLY, "")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}. Edit it, then run `layermark run` in {folder.resolve()}")
