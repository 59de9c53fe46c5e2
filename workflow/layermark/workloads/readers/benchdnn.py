"""benchdnn's commands and batch files: options, each of which holds for the problems after it."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice, product
from operator import itemgetter
from pathlib import Path

from layermark.core.errors import BadInput, Place
from layermark.core.values import shorten
from layermark.workloads.readers.base import Evidence, Reader, Source
from layermark.workloads.readers.onednn_descriptor import PROBLEM, Problem, parse_problem
from layermark.workloads.readers.onednn_primitives import DRIVERS, draft_of
from layermark.workloads.text import read_text, statements, without_shell
from layermark.workloads.workload import Workload

Lists = dict[str, list[str]]

# The others say how to run a problem, and not which.
_OPTIONS = (
    *("dir", "dt", "sdt", "ddt", "cfg", "bia-dt", "mb", "tag", "stag", "wtag", "dtag"),
    *("alg", "alpha", "beta", "p", "axis", "flags"),
    *("post-ops", "fpmath", "strides", "scales", "zero-points"),
)
_MOST_LEVELS, _MOST_FILES = 8, 1000
_PROGRAM = re.compile(r".*?(?:^|[\s/])benchdnn(?:\.exe)?\s")
_RESTART = "--restart"


def is_batch(text: str) -> bool:
    """Whether an early line has a problem, and nothing else but options."""
    for _, group in groupby(islice(_words(text), 1000), key=itemgetter(0)):
        words = [word for _, word in group if word.startswith("--batch=") or word[:1] != "-"]
        if words and all(map(_is_problem, words)):
            return True
    return False


def _is_problem(word: str) -> bool:
    is_descriptor = PROBLEM.fullmatch(word) and re.search(r"ic\d|\dx\d", word)
    return bool(is_descriptor) or word.startswith("--batch=")


def read_batch(text: str, workload: Workload, path: Path) -> None:
    batch = _Batch(workload)
    batch.read(text, path, workload.origin)
    for driver, word, lists, place in batch.problems:
        for values in product(*lists.values()):
            with workload.skipping(driver[:40] or "problem", place):
                problem = parse_problem(word)
                options = {key: value for key, value in zip(lists, values, strict=True) if value}
                draft = draft_of(driver or _guessed_driver(problem), problem, options)
                draft.add_to(workload, draft.item(workload, problem.name, problem.repeats), place)


@dataclass
class _Batch:
    workload: Workload
    driver: str = ""
    lists: Lists = field(default_factory=dict)
    problems: list[tuple[str, str, Lists, Place]] = field(default_factory=list)
    layers: int = 0
    files: int = 0

    def read(self, text: str, path: Path, origin: str, level: int = 0) -> None:
        folder = path.absolute().parent.name  # benchdnn keeps a driver's shapes under its name
        for number, word in _words(text):
            place = Place(origin, number)
            if word.startswith("--batch="):
                self._include(word.partition("=")[2], path.parent, place, level + 1)
            elif word.startswith("-"):
                self._set(word)
            else:
                driver = self.driver or (folder if folder in DRIVERS else "")
                self.problems.append((driver, word, self.lists, place))
                self.layers += math.prod(map(len, self.lists.values()))
                self.workload.refuse_too_many(self.layers)

    def _set(self, option: str) -> None:
        key, equals, values = option.lower().removeprefix("--").partition("=")
        key = key.removeprefix("attr-").replace("_", "-")
        if option in ("--reset", _RESTART):
            self.lists, self.driver = {}, self.driver if key == "reset" else ""
        elif option.startswith("--") and not equals:
            self.driver = key
        elif key in _OPTIONS:
            self.lists = self.lists | {key: values.strip("\"'").split(",")}

    def _include(self, name: str, folder: Path, place: Place, level: int) -> None:
        self.files += 1
        if level > _MOST_LEVELS or self.files > _MOST_FILES:
            limits = f"{_MOST_LEVELS} levels or {_MOST_FILES} files"
            raise BadInput(f"--batch is past the limit of {limits}", place)
        if not (path := next(filter(os.path.isfile, (folder / name, Path(name))), None)):
            raise BadInput(f"there is no file {shorten(name)}", place)
        self.read(read_text(path), path, str(path), level)


def _words(text: str) -> Iterator[tuple[int, str]]:
    """A backslash joins two lines without a space, as lists of options need."""
    begun = ""
    for number, line in statements(text):
        if line.endswith("\\"):
            begun += line[:-1]
            continue
        line, begun = begun + line, ""
        if command := _PROGRAM.match(line):
            line = f"{_RESTART} {without_shell(line[command.end() :])}"
        yield from ((number, word.strip("'")) for word in line.split())


def _guessed_driver(problem: Problem) -> str:
    keys = set(problem.entries)
    if keys & {"kd", "kh", "kw"}:
        if "oc" not in keys:
            return "pool"
        if all(problem.number(f"o{a}", 0) < 2 * problem.number(f"i{a}") for a in problem.axes):
            return "conv"
    elif "oc" in keys or len(problem.shapes) > 1:
        return "ip" if keys else "matmul"
    elif keys & {"g", "od", "oh", "ow"}:
        return "gnorm" if "g" in keys else "resampling"
    elif keys & {"ls", "alpha", "beta", "k", "eps"}:
        return "bnorm" if "eps" in keys else "lrn"
    examples = "--eltwise or --softmax" if problem.shapes else "--bnorm, --lrn or --deconv"
    raise BadInput(f"the shape does not tell its layer; put a driver before it, such as {examples}")


def _read(source: Source) -> list[Workload]:
    read_batch(source.text(), workload := source.new_workload(), source.path or source.folder / "-")
    return [workload]


READER = Reader(
    "benchdnn's shapes",
    _read,
    knows_content=lambda source: is_batch(source.sample),
    evidence=Evidence.GUESS,
    reads_quoted_text=True,
)
