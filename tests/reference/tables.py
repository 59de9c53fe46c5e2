"""The manual's tables of commands, keys, columns, statuses and flags."""

import inspect
from collections import Counter
from importlib import import_module

import typer

from layermark.analysis.columns import RESULT_COLUMNS
from layermark.analysis.summary import FLAG_MEANINGS, FLAG_REMEDIES
from layermark.cli import _main
from layermark.cli._help import entry_of
from layermark.config.entries import ENTRY_KEYS
from layermark.config.keys import SECTIONS
from layermark.core.result import Status
from layermark.core.values import Described
from layermark.layers import KINDS, layer_type
from tests.reference import keys
from tests.reference.markdown import code, table

_KEY_HEADERS = ("Key", "Values", "Default", "Meaning")
_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "true or false"}


def _values(parser):
    if not isinstance(parser, Described):
        return "text"
    number = parser.real_range
    if parser.whole_range:
        least, most = parser.whole_range
        number = f"{least} to {most:,}" if most < 2**31 - 1 else f"{least} or more"
        number = "an integer" if least < 0 else number
    return ", ".join(filter(None, [code(parser.words), number]))


def _key_rows(found):
    for key in found:
        forms = f" ({code(key.forms)})" * bool(key.forms)
        yield f"`{key.name}`{forms}", _values(key.parser), key.default, key.meaning


def settings():
    sections = ((f"`{name}`", "", "", meaning) for name, meaning in SECTIONS.items())
    return table(_KEY_HEADERS, [*sections, *_key_rows(keys.setting_keys())])


def axes():
    return table(_KEY_HEADERS, _key_rows(keys.axis_keys()))


def entry_keys():
    return table(("Key", "Meaning"), ((f"`{name}`", text) for name, text in ENTRY_KEYS.items()))


def shape():
    return table(("Key", "Meaning"), ((f"`{k.name}`", k.meaning) for k in keys.shape_keys()))


def layers():
    parts = []
    for layer in map(layer_type, KINDS):
        summary = inspect.getdoc(import_module(layer.__module__)).partition("\n\n")[0]
        parts += [f"## `{layer.kind}`\n", summary.replace("*", "\\*") + "\n"]
        parts += [f"    {layer.kind} {layer.examples[0]}\n"]
        parts += [table(_KEY_HEADERS, _key_rows(keys.layer_keys(layer)))]
    return "\n".join(parts)


def columns():
    rows = ((code(c.names), _TYPE_NAMES[c.kind], c.meaning) for c in RESULT_COLUMNS)
    return table(("Column", "Type", "Meaning"), rows)


def statuses():
    rows = ((f"`{s}`", keys.meaning_of(Status, s.name), int(s.is_failure)) for s in Status)
    return table(("Status", "Meaning", "Exit status"), rows)


def flags():
    def sentence(text):
        return text and f"{text[0].upper()}{text[1:]}."

    rows = (
        (f"`{flag}`", sentence(meaning), sentence(FLAG_REMEDIES.get(flag, "")))
        for flag, meaning in FLAG_MEANINGS.items()
    )
    return table(("Flag", "Meaning", "What to do"), rows)


def typer_commands():
    _main.add_commands(_main.COMMANDS)
    return dict(sorted(typer.main.get_command(_main.app).commands.items()))


def _entries(name, command):
    for parameter in command.params:
        if not parameter.help:
            raise keys.Undescribed(f"{parameter.opts[0]} of `layermark {name}` has no help text")
        if not parameter.hidden:
            yield entry_of(parameter)


def commands():
    """A flag that several commands have in the same words is described once, at the end."""
    every = typer_commands()
    entries = {name: list(_entries(name, command)) for name, command in every.items()}
    uses = Counter(entry for own in entries.values() for entry in own)
    shared = [entry for entry, count in uses.items() if count > 1]

    def flag_table(rows):
        return table(("Argument", "Meaning"), ((f"`{flag}`", words) for flag, words in rows))

    parts = []
    for name, command in every.items():
        parts += [f"### `layermark {name}`\n", f"{inspect.cleandoc(command.help)}\n"]
        parts += [flag_table(entry for entry in entries[name] if entry not in shared)]
        if others := [flag.split()[0] for flag, words in entries[name] if (flag, words) in shared]:
            parts += [f"It also takes {code(others)}: see [shared flags](#shared-flags).\n"]
    return "\n".join([*parts, "### Shared flags\n", flag_table(shared)])
