"""benchdnn's commands, batch files and output. An option holds for the problems after it."""

import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

from layermark.core.errors import BadInput, Place
from layermark.core.values import shorten
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.readers.benchdnn_options import Lists, lists_in
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.onednn_descriptor import PROBLEM, Problem, parse_problem
from layermark.workloads.readers.onednn_primitives import DRIVERS, draft_of
from layermark.workloads.readers.scanning import (
    Call,
    LogFormat,
    Scanner,
    Tally,
    after_program,
    read_calls,
    statements_of,
)
from layermark.workloads.text import read_text, without_shell
from layermark.workloads.workload import Workload

_MOST_LEVELS, _MOST_FILES = 8, 1000
_ALL_DRIVERS = (*DRIVERS, "prelu", "rnn", "shuffle", "brgemm", "zeropad")
_PROGRAM = re.compile(r"(?<![\w.-])benchdnn(?:\.exe)?[\"']?\s+(?=-)")
# `0:PASSED __REPRO: --conv mb1ic3...`, and `perf,cpu,jit:avx2,name,--conv mb1ic3...,0.1,...`
_OUTPUT = re.compile(r"(?:__REPRO: |^perf,.{0,300}?,)(--.*)")
_BARE_START = re.compile(r"[|`]|--|\S*\d")
_LAST_CELL = re.compile(r"\t\d+[.,]\d+\W?$")  # a result, since no problem has a fraction alone
_DESCRIPTOR_START = re.compile(r"_?(?:g\d+_?)?(?:mb\d+_?)?ic\d")


@dataclass(frozen=True)
class _Problem(Call):
    driver: str
    descriptor: str
    options: tuple[tuple[str, str], ...]
    is_output: bool

    @property
    def what(self) -> str:
        return self.driver or "problem"

    @property
    def is_preparation(self) -> bool:
        return self.is_output  # benchdnn repeats a problem of its command, on one or two lines

    def name_and_repeats(self) -> tuple[str, int]:
        problem = parse_problem(self.descriptor)
        return problem.name, problem.repeats

    def draft(self) -> LayerDraft:
        options, driver = dict(self.options), self.driver
        if driver and driver not in DRIVERS:
            return draft_of(driver, Problem({}, [], "", 1), options)
        problem = parse_problem(self.descriptor)
        driver = driver or _guessed_driver(problem)
        if driver in ("conv", "deconv", "ip") and "dir" not in options:
            options["bia-dt"] = "f32"  # the default direction is FWD_B, which has a bias
        return draft_of(driver, problem, options)


class _LogScanner(Scanner):
    """Takes only lines that are surely benchdnn's, since the others may be anything."""

    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._driver, self._layers, self._files = "", 0, 0
        self._lists: Lists = {}

    def scan(self, line: str, number: int) -> bool:
        output = _OUTPUT.search(line) if "--" in line else None
        words = _printed(output[1]) if output else _command_in(line) or _row_in(line)
        if words:
            self._driver, self._lists = "", {}
        elif not (words := self._bare_words(line)):
            return False
        self._read(words, self.tally.path, self.tally.workload.at(number), number, bool(output))
        return True

    def _bare_words(self, line: str) -> list[str]:
        words = _words(line) if _BARE_START.match(line) else []
        problems = [word for word in words if not word.startswith("--")]
        if not (words and all(map(_is_problem, problems))):
            return []
        # Unlike a batch file's, lines that each name a driver are separate commands.
        return ["--reset", *words] if words[0][2:] in _ALL_DRIVERS else words

    def _read(
        self, words: list[str], path: Path, place: Place, line: int, is_output: bool, level: int = 0
    ) -> None:
        for word in words:
            if word.startswith("--batch="):
                name = word.partition("=")[2].strip("\"'")
                self._include(name, path.parent, place, line, level + 1)
            elif word.startswith("-"):
                self._set(word)
            else:
                self._layers += math.prod(map(len, self._lists.values()))
                self.tally.workload.refuse_too_many(self._layers)
                driver = self._driver or _folder_driver(path)
                for values in product(*self._lists.values()):
                    options = tuple(
                        each for each in zip(self._lists, values, strict=True) if each[1]
                    )
                    self.tally.add(_Problem(driver, word, options, is_output), line, place)

    def _set(self, option: str) -> None:
        key, equals, values = option.lower().removeprefix("--").partition("=")
        if option == "--reset":
            self._lists = {}
        elif equals:
            self._lists = self._lists | lists_in(key, values)
        elif option.startswith("--") and key[:1].isalpha():
            self._driver = key

    def _include(self, name: str, folder: Path, place: Place, line: int, level: int) -> None:
        self._files += 1
        if level > _MOST_LEVELS or self._files > _MOST_FILES:
            limits = f"{_MOST_LEVELS} levels or {_MOST_FILES} files"
            raise BadInput(f"--batch is past the limit of {limits}", place)
        if not (path := next(filter(os.path.isfile, (folder / name, Path(name))), None)):
            with self._missing_file(place):
                raise BadInput(f"there is no file {shorten(name)}", place)
            return
        for number, said in statements_of(io.StringIO(read_text(path), newline=None)):
            self._read(_words(said), path, Place(str(path), number), line, False, level)

    def _missing_file(self, place: Place) -> AbstractContextManager[None]:
        """A pasted command often names a file of another machine; the other lines still count."""
        return self.tally.workload.skipping("--batch", place)


class _BatchScanner(_LogScanner):
    """In a batch file every line but plain prose is benchdnn's, so a mistyped one is reported."""

    def _bare_words(self, line: str) -> list[str]:
        words = [] if line.startswith("|") else _words(line)
        has_option_or_problem = any(re.match(r"--[a-z]", it) or _is_problem(it) for it in words)
        is_prose = not has_option_or_problem and not all(re.search(r"\d", it) for it in words)
        return [] if is_prose else words

    def _missing_file(self, place: Place) -> AbstractContextManager[None]:
        return nullcontext()


def _words(text: str) -> list[str]:
    uncommented = re.split(r"\s#", text)[0] if "#" in text else text
    return [word.strip("'`") for word in uncommented.split() if word.strip("'`")]


def _printed(text: str) -> list[str]:
    """The words of a problem in benchdnn's output, without the times that may follow it."""
    *options, problem = text.split()
    return [*options, problem.partition(",")[0]]


def _command_in(line: str) -> list[str]:
    arguments = after_program(line, _PROGRAM) if "benchdnn" in line else None
    return _words(without_shell(arguments)) if arguments else []


def _row_in(line: str) -> list[str]:
    """The options and the problem in a table's row, from Markdown or from a spreadsheet."""
    if "|" not in line and not ("\t" in line and _LAST_CELL.search(line)):
        return []
    words = _words(re.sub(r"\\(?=[*_])", "", line).replace("|", " "))
    problems = [word for word in words if word[:1] != "-" and _is_problem(word)]
    options = [word for word in words if re.match(r"--[a-z]", word)]
    is_row = problems and (options or _DESCRIPTOR_START.match(problems[0]) or ":" in problems[0])
    # A cell of results such as `2x3` is no second problem.
    return [*options, max(problems, key=len)] if is_row else []


def _is_problem(word: str) -> bool:
    """Whether it can be nothing else. A bare number, or `12:30`, needs a driver before it."""
    is_shape = PROBLEM.fullmatch(word) and re.search(r"ic\d|\dx\d|m\d+n\d+k\d", word)
    return bool(is_shape or _DESCRIPTOR_START.match(word))


def _folder_driver(path: Path) -> str:
    """oneDNN keeps each driver's shapes in a folder of the driver's name."""
    return name if (name := path.absolute().parent.name) in _ALL_DRIVERS else ""


def _guessed_driver(problem: Problem) -> str:
    keys, shapes = set(problem.entries), problem.shapes
    if keys & {"kd", "kh", "kw"}:
        if "oc" not in keys:
            return "pool"
        if all(problem.number(f"o{a}", 0) < 2 * problem.number(f"i{a}") for a in problem.axes):
            return "conv"
    elif "oc" in keys:
        return "ip"
    elif len(shapes) > 1 and len(shapes[0]) > 1:
        # A matmul's third shape is its result's.
        is_product = len(shapes) == 2 or shapes[2][-2:] == (shapes[0][-2], shapes[1][-1])
        return "matmul" if is_product else "sdpa"
    elif keys & {"g", "od", "oh", "ow"}:
        return "gnorm" if "g" in keys else "resampling"
    elif keys & {"ls", "alpha", "beta", "k", "eps"}:
        return "bnorm" if "eps" in keys else "lrn"
    examples = "--eltwise or --softmax" if shapes else "--bnorm, --lrn or --deconv"
    raise BadInput(f"the shape does not tell its layer; put a driver before it, such as {examples}")


def _early_lines(source: Source) -> Iterator[list[str]]:
    for _, line in islice(statements_of(io.StringIO(source.sample, newline=None)), 1000):
        yield _row_in(line) or _words(line)


def _is_batch(source: Source) -> bool:
    """Whether an early line has a problem, and nothing else but options."""
    has_driver = bool(source.path and _folder_driver(source.path))
    for words in _early_lines(source):
        has_driver |= any(word[2:] in _ALL_DRIVERS for word in words if word.startswith("--"))
        problems = [word for word in words if not word.startswith("-")]
        is_problem = PROBLEM.fullmatch if has_driver else _is_problem
        if all(map(is_problem, problems)) and (problems or "--batch=" in "".join(words)):
            return True
    return False


def read_batch(text: str, workload: Workload, path: Path) -> None:
    read_calls(io.StringIO(text, newline=None), workload, path, [_BatchScanner])


def _read(source: Source) -> list[Workload]:
    read_batch(source.text(), workload := source.new_workload(), source.path or source.folder / "-")
    return [workload]


READER = Reader(
    "benchdnn's shapes",
    _read,
    knows_content=_is_batch,
    evidence=Evidence.GUESS,
    reads_quoted_text=True,
)
LOG = LogFormat(
    re.compile(r"benchdnn|__REPRO|\nperf,"),
    lambda line: _command_in(line) or _OUTPUT.search(line),
    _LogScanner,
)
