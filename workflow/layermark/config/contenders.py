"""Reading a contender, such as "onednn version=3.13 threads=1", from a flag or a config."""

import hashlib
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from layermark.backends import FUNCTION, NAMES, backend_type
from layermark.config.kernels import KERNEL, KERNEL_KEYS, with_kernel
from layermark.config.yaml_nodes import Node
from layermark.core.contender import Contender
from layermark.core.errors import BadInput
from layermark.core.values import Parser, choice, parse_key, shorten, spell, suggestion
from layermark.workloads.text import find_file

AUTO = Contender("auto")
_OWN_KEYS = ("name", "version", "library", "python")
_VARIABLE = re.compile(r"env\.([A-Za-z_]\w*)", re.ASCII)
_LONGEST = 4000
_backend = choice("auto", *NAMES)


def parse_contender(text: str, folder: Path, options: Mapping[str, Parser[Any]]) -> Contender:
    """`options` has the axes that a contender may set. A path may be relative to `folder`."""
    first, keys = _split(text, folder)
    is_kernel = bool(KERNEL.fullmatch(first))
    if first.lower() == FUNCTION:
        raise BadInput("name your kernel by its file and its function, as in mine.py:softmax")
    backend = FUNCTION if is_kernel else _backend(first)
    own_keys = ("name", "python", *KERNEL_KEYS) if is_kernel else _OWN_KEYS
    env = {found[1]: keys.pop(key) for key in list(keys) if (found := _VARIABLE.fullmatch(key))}
    for key, value in keys.items():
        if key not in (*own_keys, *options):
            hint = suggestion(key, (*own_keys, *options, "env.NAME"))
            raise BadInput(f"a contender has no key {shorten(key)}; {hint}")
        if not value:
            raise BadInput(f"{key} needs a value")
    values = {key: parse_key(key, keys[key], options[key]) for key in options if key in keys}
    contender = Contender(
        backend,
        label=" ".join(keys.get("name", "").split()),
        python=_interpreter(keys["python"], folder) if "python" in keys else "",
        env=tuple(sorted(env.items())),
        options=tuple(
            (key, keys[key].lower() if v is None else spell(v)) for key, v in values.items()
        ),
    )
    if not is_kernel:
        return _with_library(contender, keys, folder)
    contender = with_kernel(contender, first, keys, folder)
    return replace(contender, fingerprint=fingerprint_of(Path(contender.source)))


def _split(text: str, folder: Path) -> tuple[str, dict[str, str]]:
    if len(text) > _LONGEST:
        raise BadInput(f"a contender is past the limit of {_LONGEST:,} characters")
    if (found := KERNEL.match(text)) and find_file(found["file"], folder):
        text = shlex.quote(found[0]) + text[found.end() :]  # its path may have spaces or quotes
    try:
        first, *words = shlex.split(text.replace("\N{NO-BREAK SPACE}", " ")) or [""]
    except ValueError as error:
        raise BadInput(f"{shorten(text)} cannot be read: {str(error).lower()}") from None
    keys: dict[str, str] = {}
    for word in words:
        key, equals, value = word.partition("=")
        key = f"env.{key[4:]}" if key.lower().startswith("env.") else key.lower().replace("-", "_")
        if not (key and equals) or not word.isprintable():
            example = '"onednn version=3.13 threads=1"'
            raise BadInput(f"{shorten(word)} is not key=value; write a contender as in {example}")
        if key in keys:
            raise BadInput(f"{shorten(key)} is given twice")
        keys[key] = value
    return first, keys


def _with_library(contender: Contender, keys: Mapping[str, str], folder: Path) -> Contender:
    given = [key for key in ("version", "library") if key in keys]
    if not given:
        return contender
    if len(given) > 1:
        raise BadInput("give a contender either version or library, not both")
    if contender.backend == "auto":
        raise BadInput(f"{given[0]} needs a backend's name, not auto")
    backend = backend_type(contender.backend)
    if not backend.library_names:
        raise BadInput(
            f"{contender.backend} is a Python package, so it takes no {given[0]}. Install the "
            "other one in an environment of its own, and write python=DIR/bin/python"
        )
    if "library" in keys:
        path = find_file(keys["library"], folder)
        if not path or not path.is_file():
            raise BadInput(f"library: there is no file {shorten(keys['library'])}")
        return replace(contender, library=str(path.absolute()), fingerprint=fingerprint_of(path))
    if not backend.releases:
        raise BadInput(f"{contender.backend} cannot be fetched by version; write library=FILE")
    if not re.fullmatch(r"\d{1,4}(\.\d{1,4}){0,3}", version := keys["version"].removeprefix("v")):
        raise BadInput(f"version: {shorten(version)} is not a release's number, such as 3.13")
    return replace(contender, version=version)


def fingerprint_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None


def _interpreter(text: str, folder: Path) -> str:
    """Links are not followed: a virtual environment's Python is a link to the system's."""
    if not (found := shutil.which(find_file(text, folder) or text)):
        raise BadInput(f"python: there is no program {shorten(text)}")
    return str(Path(found).absolute())


def contender_text(node: Node) -> str:
    """Writes a config's `{backend: onednn, env: {A: 1}}` as `onednn env.A=1`."""
    if node.is_text:
        return node.text()
    nodes = node.mapping(keeps_case=True)
    keys = {key if "." in key else key.lower(): value for key, value in nodes.items()}
    if "env" in keys:
        keys |= {f"env.{k}": v for k, v in keys.pop("env").mapping(keeps_case=True).items()}
    if "backend" not in keys:
        raise BadInput("a contender needs `backend`, such as onednn", node.place)
    backend = keys.pop("backend").text()
    return shlex.join([backend, *(f"{key}={value.text()}" for key, value in keys.items())])


def split_contenders(text: str) -> list[str]:
    """Splits a flag at its commas, but not at one in a value such as env.OMP_PLACES={0},{1}."""
    if "=" not in text:
        return text.split(",")
    return re.split(rf",(?=\s*(?:auto|{'|'.join(NAMES)}|[^\s,=]+\.py:\w+)(?:\s|,|$))", text)


def numbered(contenders: Iterable[Contender]) -> tuple[Contender, ...]:
    """Renames the second of two equal contenders, so that a backend can race against itself."""
    seen: Counter[Contender] = Counter()
    named = []
    for each in contenders:
        seen[each] += 1
        named.append(replace(each, label=f"{each.name} #{seen[each]}") if seen[each] > 1 else each)
    return tuple(named)


def check_names(contenders: Iterable[Contender]) -> None:
    """A table tells contenders apart by their names alone."""
    names: dict[str, Contender] = {}
    for each in contenders:
        if names.setdefault(each.name, each) != each:
            raise BadInput(f"two contenders have the name {shorten(each.name)}; rename one")
