"""layermark init"""

from pathlib import Path
from typing import Annotated

import typer

from layermark.core.errors import BadInput, Place
from layermark.pipeline import BUNDLE, DEFAULT_CONFIG


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The study's folder.")] = Path(),
) -> None:
    """Write a commented config/config.yaml to start from."""
    path = folder / DEFAULT_CONFIG
    if path.exists():
        raise BadInput("exists already, and was left as it is", Place(str(path)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((BUNDLE / DEFAULT_CONFIG).read_bytes())
    except OSError as error:
        raise BadInput(f"cannot be written: {error.strerror}", Place(str(path))) from None
    print(f"Wrote {path}. Edit it, then run `layermark run` in {folder.resolve()}")
