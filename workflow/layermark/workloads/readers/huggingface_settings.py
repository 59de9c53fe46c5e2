"""The keys of a Hugging Face config.json, each checked as it is read."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from layermark.core.errors import BadInput, Place, reported_at
from layermark.core.values import Parser, parse_key, real, switch, whole

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    stated: Mapping[str, Any]
    origin: str = ""
    text: str = ""  # of the file, in which a faulty key's line is looked up
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def with_defaults(self, **defaults: object) -> "Settings":
        """Earlier defaults win. A key that the file sets to null has no default."""
        return replace(self, defaults={**defaults, **self.defaults})

    def get(self, key: str) -> Any:
        return self.stated.get(key, self.defaults.get(key))

    def place_of(self, key: str) -> Place:
        value = re.escape(json.dumps(self.get(key))[:1])
        found = re.search(rf'"{re.escape(key)}"\s*:\s*{value}', self.text)
        return Place(self.origin, found and self.text.count("\n", 0, found.start()) + 1)

    def value(self, key: str, parser: Parser[T], if_null: T | None = None) -> T:
        if (value := self.get(key)) is None and if_null is not None:
            return if_null
        with reported_at(self.place_of(key)):
            return parse_key(key, value if isinstance(value, str) else json.dumps(value), parser)

    def size(self, key: str, if_null: int | None = None) -> int:
        return self.value(key, whole(1 if if_null != 0 else 0), if_null)

    def share(self, key: str) -> float:
        return self.value(key, real("from 0 to 1", lambda share: 0 <= share <= 1))

    def is_on(self, key: str) -> bool:
        return self.value(key, switch, False)

    def listed(self, key: str) -> list[Any]:
        if not isinstance(values := self.get(key) or [], list):
            raise BadInput(f"{key} must be a list", self.place_of(key))
        return values

    def section(self, key: str) -> "Settings":
        if not isinstance(values := self.get(key) or {}, dict):
            raise BadInput(f"{key} must be an object with keys", self.place_of(key))
        start = max(0, self.text.find(f'"{key}"'))  # the lines before it stay, but empty
        text = "\n" * self.text.count("\n", 0, start) + self.text[start:]
        return Settings(values, self.origin, text)
