"""Reading a file that a user named."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from layermark.core.errors import BadInput, Place

MOST_BYTES = 16 << 20


def find_file(name: str, folder: Path) -> Path | None:
    """The file or folder of that name, in the working folder or else in `folder`."""
    # os.path, since Path raises where a quoted layer is too long to be a file's name.
    expanded = os.path.expanduser(name)  # noqa: PTH111
    return next(filter(os.path.exists, (Path(expanded), folder / expanded)), None) if name else None


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}", Place(str(path))) from None


def read_head(path: Path, most_bytes: int) -> bytes:
    """With one byte more if the file is past the limit."""
    with opened(path) as file:
        return file.read(most_bytes + 1)


def within_limit(content: bytes, path: Path, most_bytes: int = MOST_BYTES) -> bytes:
    if len(content) > most_bytes:
        raise BadInput(f"is past the limit of {most_bytes >> 20} MiB", Place(str(path)))
    return content


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(content: bytes) -> Decoded:
    """Decode UTF-8, the UTF-16 that PowerShell redirects, or the Windows-1252 of Excel's CSV."""
    # Statistical detectors take short files for Chinese or Urdu; this tries encodings in order.
    from bs4 import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return Decoded(found.unicode_markup or "", found.original_encoding or "utf-8")


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    return decode(within_limit(read_head(path, most_bytes), path, most_bytes)).text


def read_utf8(path: Path, most_bytes: int = MOST_BYTES) -> str:
    """Read a file that Snakemake or Conda also opens, since they accept no other encoding."""
    content = within_limit(read_head(path, most_bytes), path, most_bytes)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput("is not UTF-8 text; save it as UTF-8", Place(str(path), line)) from None


def statements(text: str) -> list[tuple[int, str]]:
    """Each line that says something, with its number and without its comment."""
    lines = (line.lstrip("\ufeff") for line in re.split(r"\r\n|\r|\n", text))  # of joined files
    bare = (re.split(r"(?:^|\s)#", line)[0] if "#" in line else line for line in lines)
    return [(number, said) for number, line in enumerate(bare, 1) if (said := line.strip())]


def without_shell(command: str) -> str:
    """A command up to its first redirection, pipe or comment. Quotes hide those, as in `'a;b'`."""
    for found in re.finditer(r"""(?<==)(?:"[^"]*"|'[^']*')|(\s(?:\d?>|[<#&])|[;`|])""", command):
        if found[1]:
            return command[: found.start()]
    return command
