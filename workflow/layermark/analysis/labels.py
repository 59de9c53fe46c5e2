"""Short names that tell rows apart: each says only what varies in the results at hand."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from layermark.analysis.rows import grouped, with_kernel
from layermark.analysis.table import Row
from layermark.core.values import spell

TUNING = ("algorithm", "workspace_limit")
SETUP = ("results", "contender", "precision", "layout", "device", "cache", "threads", *TUNING)
_SELF_EXPLAINING = SETUP[:6]
_LONGEST_NAME = 26
_BATCH = re.compile(r"^(\w+) \w+=\d+| n=\d+")  # a layer's first key, whatever its name


def clipped(name: str, longest: int = _LONGEST_NAME) -> str:
    """A long name keeps both ends, since layers' names tend to differ in the last part."""
    head = (longest - 4) // 2
    return name if len(name) <= longest else f"{name[:head]}…{name[head + 1 - longest :]}"


def first_of(names: Sequence[str]) -> str:
    """A network can have dozens of names for one layer: `conv2 +3` stands for four."""
    return names[0] + (f" +{len(names) - 1}" if len(names) > 1 else "")


def short_name(names: str) -> str:
    name, *others = names.split(";")
    return first_of([clipped(name), *others])


def layer_labels(rows: Sequence[Row]) -> list[str]:
    """One for each row, unique to a layer of that name at all of its batch sizes."""
    keys = [
        (row["name"].partition(";")[0], *_BATCH.sub(r"\1", row["params"]).split()) for row in rows
    ]
    namesakes: dict[str, dict[tuple[str, ...], str]] = {}
    for key, row in dict(zip(keys, rows, strict=True)).items():
        source = clipped(row.get("source", "").partition(";")[0])
        namesakes.setdefault(short_name(row["name"] or row["layer"]), {})[key] = source
    labels = {}
    for name, sources in namesakes.items():
        shared = set.intersection(*(set(key[1:]) for key in sources))
        owns = [" ".join(word for word in key[1:] if word not in shared) for key in sources]
        uses = Counter(owns)
        is_told_by_source = 1 < len(sources) == len(set(sources.values()))
        for number, (key, own) in enumerate(zip(sources, owns, strict=True), 1):
            if is_told_by_source:
                labels[key] = f"{sources[key]} {name}".strip()
            else:
                is_telling = len(own) <= 40 and uses[own] == 1
                labels[key] = f"{name} {own if is_telling else f'#{number}'}".strip()
    return [labels[key] for key in keys]


def setup_word(column: str, value: object) -> str:
    return spell(value) if column in _SELF_EXPLAINING else f"{column}={spell(value)}"


class Setups:
    """Names the ways in which `rows` were run."""

    def __init__(self, rows: Sequence[Row]) -> None:
        everywhere = ("results", "precision", "layout")
        self._telling = {
            contender: {
                column
                for column in SETUP
                if len({row.get(column) for row in (rows if column in everywhere else own)}) > 1
            }
            | {"contender"}
            for (contender,), own in grouped(map(with_kernel, rows), "contender").items()
        }

    def of(self, row: Row, without: Collection[str] = ()) -> str:
        row, telling = with_kernel(row), self._telling[row["contender"]].difference(without)
        shown = (n for n in SETUP if n in telling and f" {n}=" not in row["contender"])
        words = (setup_word(n, row[n]) for n in shown if row[n] not in (None, "", "fastest"))
        return " ".join(words)
