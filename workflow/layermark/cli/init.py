"""layermark init"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from layermark.core.errors import BadInput, Place, writing_to
from layermark.core.values import parse_key
from layermark.layers import split_layer
from layermark.pipeline import BUNDLE, CONFIG_SCHEMA, DEFAULT_CONFIG
from layermark.pipeline.starter import starter

_CLONE_ONLY = " config/README.md describes all the keys."


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The study's folder.")] = Path(),
    kernel: Annotated[
        str | None,
        typer.Option(metavar="LAYER", help="Write LAYER.py instead: a kernel to make your own."),
    ] = None,
) -> None:
    """Write a commented config/config.yaml, or a kernel, to start from."""
    if kernel is not None:
        layer = parse_key("--kernel", kernel, lambda text: split_layer(text)[0])
        _write(path := folder / f"{layer.kind}.py", starter(layer))
        words = ["bench", f"{layer.kind} {layer.examples[0]}", "--backend", f"{path}:{layer.kind}"]
        print(f"Wrote {path}. It passes as it is:\n    layermark {shlex.join(words)}")
        return
    # Those figures are of the results that come with a clone.
    text, _, _ = (BUNDLE / DEFAULT_CONFIG).read_text(encoding="utf-8").partition("\nfigures:")
    _write(path := folder / DEFAULT_CONFIG, text.replace(_CLONE_ONLY, ""))
    with writing_to(schema := folder / CONFIG_SCHEMA):  # one from an earlier release is replaced
        schema.write_bytes((BUNDLE / CONFIG_SCHEMA).read_bytes())
    print(f"Wrote {path}. Edit it, then run `layermark run` in {folder.resolve()}")


def _write(path: Path, text: str) -> None:
    if path.exists():
        raise BadInput("exists already, and was left as it is", Place(str(path)))
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
