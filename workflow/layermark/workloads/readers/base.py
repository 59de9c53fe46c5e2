"""What a reader is given, and what it must provide."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TextIO

from layermark.core.errors import BadInput, Place
from layermark.core.values import shorten
from layermark.workloads.text import MOST_BYTES, Decoded, decode, find_file, read_head, within_limit
from layermark.workloads.workload import Workload

Dims = Mapping[str, int]  # the sizes of a model's symbolic dimensions

MOST_STREAMED_BYTES = 2 << 30


@dataclass(frozen=True)
class Source:
    """What the user typed: the name of a file, a folder or a model, or a quoted command."""

    typed: str
    folder: Path = Path()  # where a relative path is looked for, after the working folder
    dims: Dims = field(default_factory=dict)
    inputs: Path | None = None  # an .npz file with the inputs of an ONNX model

    @cached_property
    def path(self) -> Path | None:
        """The file or folder of that name, if there is one."""
        return find_file(self.typed, self.folder)

    @property
    def suffix(self) -> str:
        """The extension in lower case, such as `.onnx`. It is empty if there is no such file."""
        return self.path.suffix.lower() if self.path else ""

    @cached_property
    def head(self) -> bytes:
        """The file's first 16 MiB. It is read only once, since it may be a pipe."""
        return read_head(self.path, MOST_BYTES) if self.path else b""

    @cached_property
    def _decoded(self) -> Decoded:
        return decode(self.head[:MOST_BYTES]) if self.path else Decoded(self.typed, "utf-8")

    @property
    def sample(self) -> str:
        """The start of the file as text, whatever bytes it holds, or else the quoted text."""
        return self._decoded.text

    def text(self) -> str:
        """The whole of a text file, or else the quoted text."""
        if self.path:
            within_limit(self.head, self.path)
        return self.sample

    def open_text(self) -> TextIO:
        """The whole text as a stream, in which only a line feed ends a line."""
        if len(self.head) <= MOST_BYTES:
            return io.StringIO(self.sample, newline="\n")
        return io.TextIOWrapper(self.open(), self._decoded.encoding, "replace", newline="\n")

    def open(self) -> BinaryIO:
        """The whole file, for a format whose files may be too large for `text`."""
        if not self.path or len(self.head) <= MOST_BYTES:
            return io.BytesIO(self.head)
        place = Place(str(self.path))
        if not self.path.is_file():
            raise BadInput(f"is past a pipe's limit of {MOST_BYTES >> 20} MiB", place)
        if self.path.stat().st_size > MOST_STREAMED_BYTES:
            raise BadInput(f"is past the limit of {MOST_STREAMED_BYTES >> 30} GiB", place)
        return self.path.open("rb")

    def new_workload(self) -> Workload:
        """An empty workload, named after this source."""
        if self.path:
            return Workload(self.path.stem, str(self.path))
        return Workload("", shorten(self.typed))


class Evidence(IntEnum):
    """What shows a format in a file's content. Readers with firmer evidence are asked first."""

    SIGNATURE = auto()  # bytes or keys that no other format has
    MARKED_LINES = auto()  # a program's name, on lines among any others
    HEADER = auto()
    FIRST_LINE = auto()
    GUESS = auto()


def _never(_: Source) -> bool:
    return False


@dataclass(frozen=True)
class Reader:
    """One format. All readers are asked `knows_name`, and only then are they asked `knows_content`.

    `knows_name` is asked of every source, even a folder or one that is no file, such as `hf:NAME`.
    `knows_content` is asked of files, and of quoted text too if `reads_quoted_text` is set.
    """

    description: str  # as a message lists it, such as "an ONNX model"
    read: Callable[[Source], list[Workload]]
    knows_name: Callable[[Source], bool] = _never
    knows_content: Callable[[Source], bool] = _never
    evidence: Evidence = Evidence.SIGNATURE
    reads_quoted_text: bool = False
