"""Parsers for the values that users type. Configs, files and flags all come through here."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from typing import Generic, TypeVar

from layermark.core.errors import BadInput, BadKey

T = TypeVar("T")
Parser = Callable[[str], T]

# 8, 8.0 and 1e3, but not 1.000, which is a thousand in half of the world.
_WHOLE = re.compile(r"[+-]?\d{1,30}(\.0{1,2}|(\.\d{1,30})?e\+?\d{1,2})?", re.IGNORECASE)
_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,2})?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Described(Generic[T]):
    """A parser that tells what it accepts, for `--help`, the manual and the config's schema."""

    parse: Parser[T]
    words: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    whole_range: tuple[int, int] | None = None
    real_range: str = ""  # in words, such as "from 0 to 1"

    def __call__(self, text: str) -> T:
        return self.parse(text)


def shorten(text: str) -> str:
    """`text` as a message quotes it."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def suggestion(word: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest valid one, or all of them."""
    spelling = {each.lower(): each for each in valid}
    # At difflib's own cutoff of 0.6, `relu` passes for a misspelt `reduce`.
    nearest = get_close_matches(word.lower()[:60], spelling, n=1, cutoff=0.65)
    if nearest:
        return f"did you mean '{spelling[nearest[0]]}'?"
    return f"choose from {', '.join(spelling.values())}"


def parse_key(key: str, text: str, parser: Parser[T]) -> T:
    try:
        return parser(text.strip())
    except BadInput as error:
        raise BadKey(key, f"{key}: {error.problem}") from None


def whole(least: int, most: int = 2**31 - 1) -> Described[int]:
    def parse(text: str) -> int:
        if not _WHOLE.fullmatch(text) or (number := int(Decimal(text))) != Decimal(text):
            raise BadInput(f"{shorten(text)} is not a whole number")
        if not least <= number <= most:
            bound = f"at least {least}" if number < least else f"at most {most}"
            raise BadInput(f"must be {bound}, not {text}")
        return number

    return Described(parse, whole_range=(least, most))


def real(allowed: str, accepts: Callable[[float], bool]) -> Parser[float]:
    def parse(text: str) -> float:
        try:
            number = float(text) + 0.0  # -0 and 0 are one case
        except ValueError:
            hint = " (the decimal mark is a point)" if "," in text else ""
            raise BadInput(f"{shorten(text)} is not a number{hint}") from None
        if not (math.isfinite(number) and accepts(number)):
            raise BadInput(f"must be {allowed}, not {shorten(text)}")
        return number

    return Described(parse, real_range=allowed)


def choice(*words: str, **synonyms: str) -> Described[str]:
    meanings = {word: word for word in words} | synonyms

    def parse(text: str) -> str:
        try:
            return meanings[text.lower().replace("-", "_")]
        except KeyError:
            raise BadInput(f"unknown value {shorten(text)}; {suggestion(text, words)}") from None

    return Described(parse, words, tuple(synonyms))


def or_none(parser: Described[T], *words: str) -> Described[T | None]:
    """Also takes these words, such as `auto`, which all give None."""
    return Described(
        lambda text: None if text.lower() in words else parser(text),
        (words[0], *parser.words),
        (*words[1:], *parser.synonyms),
        parser.whole_range,
    )


_TRUTHS = dict.fromkeys(("yes", "on", "1"), "true") | dict.fromkeys(("no", "off", "0"), "false")
_truth = choice("true", "false", **_TRUTHS)
switch = Described(lambda text: _truth(text) == "true", _truth.words, _truth.synonyms)


def byte_size(text: str) -> int | None:
    """`256MiB` and `256M` count in 1024s, `256MB` in 1000s; `none` is no limit."""
    if text.lower() in ("none", "null", "unlimited"):
        return None
    match = _SIZE.fullmatch(text)
    if not match:
        raise BadInput(f"{shorten(text)} is not a size such as 0, 512KiB or 2GB")
    number, prefix, binary = match.groups("")
    base = 1000 if text[-1] in "bB" and not binary else 1024
    return int(Decimal(number) * base ** " kmgt".index(prefix.lower() or " "))


def digest(*parts: object, length: int = 8) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:length]


def spell(value: object) -> str:
    """The text that parses back to `value`."""
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)
