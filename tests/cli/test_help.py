import re

import pytest
from typer.testing import CliRunner

from layermark.cli import _main


@pytest.fixture(scope="module")
def help_of():
    _main.add_commands(_main.COMMANDS)
    return lambda *command: CliRunner().invoke(_main.app, [*command, "--help"]).output


@pytest.mark.parametrize("command", [[], *([name] for name in _main.COMMANDS)], ids=str)
def test_no_help_shows_a_python_type(help_of, command):
    text = help_of(*command)
    assert "Show this message" in text
    assert "Default: ." not in " ".join(text.split())
    assert re.findall(r"<(?:bool|str|int|float|path|list)[^>]*>|\{[A-Z]+", text) == []


def test_help_has_each_flags_value_and_default(help_of):
    text = " ".join(help_of("doctor").split())
    assert "--full Also verify every layer." in text
    assert "--out DIR Where --full saves its findings. Default: results/doctor." in text
    assert all(f"\n  {name} " in help_of() for name in _main.COMMANDS)
