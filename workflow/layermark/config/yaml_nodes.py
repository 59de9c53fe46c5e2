"""YAML as text with line numbers. YAML's own typing would read `no` as false and `010` as 8."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self, TypeVar

import yaml

from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import Parser, parse_key, shorten, suggestion

T = TypeVar("T")

MOST_CONFIG_BYTES = 2 << 20


@dataclass(frozen=True)
class Node:
    """A value, placed at its key's line if it has a key."""

    raw: yaml.Node
    place: Place
    key: str = ""

    @classmethod
    def parse(cls, text: str, source: str, *, has_lines: bool = True) -> Self:
        place = Place(source, 1 if has_lines else None)
        text = text.replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
        try:
            documents = list(yaml.compose_all(text, yaml.BaseLoader))
            for document in documents:
                _expanded_size(document, {}, place)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, source) from None
        except (yaml.YAMLError, RecursionError) as error:
            raise BadInput(f"is not YAML: {str(error).splitlines()[0]}", place) from None
        documents = [document for document in documents if document.value != ""]
        if len(documents) != 1:
            raise BadInput("has several documents" if documents else "is empty", place)
        return cls(documents[0], place, "a config")

    @property
    def is_text(self) -> bool:
        return isinstance(self.raw, yaml.ScalarNode)

    def text(self) -> str:
        if not self.is_text or self.raw.value == "":
            raise BadInput(f"{self.key} needs one value", self.place)
        return str(self.raw.value)

    def value(self, parser: Parser[T]) -> T:
        with reported_at(self.place):
            return parse_key(self.key, self.text(), parser)

    def items(self) -> list[Self]:
        """A list's items. A single value is a list of one."""
        if not isinstance(self.raw, yaml.SequenceNode):
            return [self]
        if not self.raw.value:
            raise BadInput(f"{self.key} is an empty list", self.place)
        return [type(self)(item, self._place_of(item), self.key) for item in self.raw.value]

    def mapping(self, *, keeps_case: bool = False) -> dict[str, Self]:
        """Keys in lower case unless `keeps_case`, with `<<` merged in."""
        if not isinstance(self.raw, yaml.MappingNode):
            raise BadInput(f"{self.key} must be made of `key: value` pairs", self.place)
        own: dict[str, Self] = {}
        for raw_key, raw_value in self.raw.value:
            place = self._place_of(raw_key)
            key = Node(raw_key, place, "a key").text()
            key = key if keeps_case else key.lower()
            if key in own:
                raise BadInput(f"{shorten(key)} is given twice", place)
            own[key] = type(self)(raw_value, place, key)
        for base in own.pop("<<").items() if "<<" in own else ():
            own = base.mapping(keeps_case=keeps_case) | own
        return own

    def _place_of(self, raw: yaml.Node) -> Place:
        return Place(self.place.source, self.place.line and raw.start_mark.line + 1)


def refuse_unknown(nodes: Mapping[str, Node], holder: str, valid: Sequence[str]) -> None:
    for key, node in nodes.items():
        if key not in valid:
            hint = "put a space after the colon" if ":" in key else suggestion(key, valid)
            raise BadInput(f"{holder} has no key {shorten(key)}; {hint}", node.place)


def _expanded_size(node: yaml.Node, sizes: dict[yaml.Node, int | None], place: Place) -> int:
    """About its length with every alias written out. Refuses it if a file could not be so long."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    place = Place(place.source, place.line and node.start_mark.line + 1)
    if node not in sizes:
        sizes[node], total = None, 2
        for part in chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value:
            total += _expanded_size(part, sizes, place)
        sizes[node] = total
    if (size := sizes[node]) is None:
        raise BadInput("a YAML alias refers to a value that contains that alias", place)
    if size > MOST_CONFIG_BYTES:
        limit = f"the limit of {MOST_CONFIG_BYTES >> 20} MiB"
        raise BadInput(f"with its aliases written out, this is past {limit}", place)
    return size


def _syntax_error(error: yaml.MarkedYAMLError, source: str) -> BadInput:
    problem = f"is not valid YAML: {error.problem}"
    if "'\\t'" in problem:
        problem += " (indent with spaces, not tabs)"
    if error.context and error.context_mark:
        problem += f", {error.context} that begins on line {error.context_mark.line + 1}"
    return BadInput(
        problem, Place(source, error.problem_mark.line + 1 if error.problem_mark else 1)
    )
