"""The entry point: each public file here is a command. Bad input becomes exit status 2."""

import io
import pkgutil
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from layermark import __version__, cli
from layermark.cli._help import PlainCommand, PlainGroup
from layermark.core.errors import ending_on_bad_input

COMMANDS = [file.name for file in pkgutil.iter_modules(cli.__path__) if file.name[0] != "_"]

app = typer.Typer(
    cls=PlainGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback(invoke_without_command=True)
def _top(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Time the layers of neural networks on the vendors' libraries, and verify every result."""
    if version:
        print(f"layermark {__version__}")
        raise typer.Exit


def add_commands(names: Iterable[str]) -> None:
    for name in names:
        module = import_module(f"{cli.__name__}.{name}")
        settings = getattr(module, "COMMAND_SETTINGS", {})
        app.command(cls=PlainCommand, **settings)(getattr(module, name))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # our tables are UTF-8, whatever the locale is
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    add_commands({*sys.argv[1:2]} & {*COMMANDS} or COMMANDS)  # the others would slow the start
    with ending_on_bad_input():
        app(prog_name="layermark")
