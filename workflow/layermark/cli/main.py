"""The entry point: one file a command, and the one place where bad input becomes exit status 2."""

import sys
from typing import Annotated

import typer

from layermark import __version__
from layermark.cli.bench import bench
from layermark.cli.doctor import doctor
from layermark.cli.inspect import inspect
from layermark.cli.workflow import init, run
from layermark.core.errors import BadInput

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(init)
app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    options_metavar="[SNAKEMAKE ARGS]",
)(run)
app.command()(inspect)
app.command()(bench)
app.command()(doctor)


@app.callback(invoke_without_command=True)
def _top(version: Annotated[bool, typer.Option("--version", help="Print it.")] = False) -> None:
    """Time the layers of neural networks on the vendors' libraries, and verify every result."""
    if version:
        print(f"layermark {__version__}")
        raise typer.Exit


def main() -> None:
    try:
        app(prog_name="layermark")
    except BadInput as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
