"""The ways in which a request is questioned or turned down."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn, TextIO


@dataclass(frozen=True)
class Place:
    """Where a user wrote something: a file and line, or a flag of the command line."""

    source: str
    line: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}, line {self.line}"


def warn(message: str, place: Place | None = None) -> None:
    logging.getLogger("layermark").warning("warning: %s%s", f"{place}: " if place else "", message)


def show_notes(stream: TextIO | None = None) -> None:
    """For a program, which unlike the API also says what went well."""
    log = logging.getLogger("layermark")
    log.handlers, log.propagate = [logging.StreamHandler(stream)], False
    log.setLevel(logging.INFO)


class BadInput(Exception):
    """Something that the user wrote cannot be used. Shown without a traceback."""

    def __init__(self, problem: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {problem}" if place else problem)
        self.problem = problem
        self.place = place


@contextmanager
def reported_at(place: Place) -> Iterator[None]:
    """Gives `place` to bad input from a parser, which sees only the text."""
    try:
        yield
    except BadInput as error:
        raise BadInput(error.problem, place) from None


def refuse(error: BadInput) -> NoReturn:
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)


@contextmanager
def ending_on_bad_input() -> Iterator[None]:
    """Around a program's work. Snakemake and Typer would show a traceback."""
    show_notes()
    try:
        yield
    except BadInput as error:
        refuse(error)


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot be written: {error.strerror}", Place(str(path))) from None


class BadKey(BadInput):
    """A layer's key is at fault. The reader that knows the key's line adds the place."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


class Unsupported(Exception):
    """The backend works, but does not have this case."""


class Unavailable(Exception):
    """The backend cannot be loaded on this machine."""
