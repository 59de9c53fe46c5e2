"""The text of `--help`. Typer's own shows Python's types, such as <bool>, beside each flag."""

from collections import defaultdict
from enum import Enum
from typing import Any

from typer.core import TyperCommand, TyperGroup


def _value_name(parameter: Any) -> str:
    """Its `metavar`, or else its name in capitals: `--batch-size BATCH_SIZE`."""
    name = max(parameter.opts, key=len).lstrip("-").replace("-", "_")
    return str(parameter.metavar or name.upper())


def entry_of(parameter: Any) -> tuple[str, str]:
    """A flag as users type it, and its help. The manual's tables have the same words."""
    words, default = parameter.help or "", parameter.default
    if parameter.param_type_name == "argument":
        return _value_name(parameter), words
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag or parameter.count:
        return flags, words
    if isinstance(parameter.show_default, str):
        default = parameter.show_default
    if parameter.required:
        words += " Required."
    elif parameter.show_default and default not in (None, ""):
        words += f" Default: {default.value if isinstance(default, Enum) else default}."
    return f"{flags} {_value_name(parameter)}", words


def _write_parameters(command: Any, context: Any, formatter: Any) -> None:
    sections = defaultdict(list)
    for parameter in command.get_params(context):
        if not parameter.hidden:
            heading = parameter.rich_help_panel or f"{parameter.param_type_name.title()}s"
            sections[heading].append(entry_of(parameter))
    for heading, entries in sections.items():
        with formatter.section(heading):
            formatter.write_dl(entries)


class PlainCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return [self.options_metavar or "", *map(_value_name, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)


class PlainGroup(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self, ctx, formatter)
        # In full: Typer would cut each command's first sentence off at the end of the line.
        summaries = {name: command.help or "" for name, command in sorted(self.commands.items())}
        with formatter.section("Commands"):
            formatter.write_dl([(n, text.partition("\n")[0]) for n, text in summaries.items()])
