"""The entry point: each public file here is a command. Bad input becomes exit status 2."""

import io
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from layermark import __version__, cli
from layermark.core.errors import ending_on_bad_input

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def _top(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Time the layers of neural networks on the vendors' libraries, and verify every result."""
    if version:
        print(f"layermark {__version__}")
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # our tables are UTF-8, whatever the locale is
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    names = [file.name for file in pkgutil.iter_modules(cli.__path__) if file.name[0] != "_"]
    for name in {*sys.argv[1:2]} & {*names} or names:  # the others would only slow the start
        module = import_module(f"{cli.__name__}.{name}")
        app.command(**getattr(module, "COMMAND_SETTINGS", {}))(getattr(module, name))
    with ending_on_bad_input():
        app(prog_name="layermark")
