"""The workflow's config, checked in full before anything is measured."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from layermark.backends import FUNCTION, NAMES, backend_type
from layermark.config.axes import PARSERS, Axes, Key
from layermark.config.entries import axes_in, read_entries, with_plain_spellings
from layermark.config.matrix import Entry
from layermark.config.yaml_nodes import MOST_CONFIG_BYTES, Node, refuse_unknown
from layermark.core.errors import BadInput, Place
from layermark.core.schedule import Schedule
from layermark.core.values import or_none, real, shorten, switch, whole
from layermark.workloads.text import read_utf8

_MODULE = "the module's config"


def _label(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}(/\w[\w.+-]{0,99}){0,3}", text):
        raise BadInput(f"{shorten(text)} names a folder: use letters, digits and . _ + - only")
    return text


SETTINGS = {
    "label": Key(_label, "The results go to `results/<label>/`. Use one label for each machine."),
    "rounds": Key(
        whole(1, 1000),
        "How many fresh processes time each case. One round gives no confidence interval, and "
        "two or three give a wide one.",
    ),
    "timeout": Key(
        real("seconds, above 0 and up to a week", lambda seconds: 0 < seconds <= 604_800),
        "The time limit for one round of one case, with its search and its verification.",
    ),
    "ceilings": Key(
        or_none(switch, "auto"),
        "Whether to measure the device's peak rates, for a roofline. `auto` does so for every "
        "backend but `numpy` and `cupy`.",
        "`auto`",
    ),
    "conversions": Key(switch, "Whether to add rows for converting between layouts.", "`false`"),
    "advise": Key(
        switch,
        "Whether to find and prove changes that make each model faster, for `advice.csv` and the "
        "top of the report. It adds up to three minutes a model.",
        "`false`",
    ),
}
SECTIONS = {
    "layers": "What to measure: a list of layers, files and suites. Required.",
    "libraries": "The file to load for a library, as in `{onednn: ~/dnnl/lib/libdnnl.so.3}`.",
    "environments": "Under `--sdm conda`, a backend's environment, as in `{cudnn: cuda12}`.",
    "baseline": "The label or the path of results to compare with.",
    "figures": "The figures and tables that the target `figures` draws.",
}


class ModuleConfig(dict[str, Any]):
    """What an importing workflow passes. The config files around it are that workflow's own."""


@dataclass(frozen=True)
class Config:
    entries: list[Entry]
    axes: Axes
    libraries: dict[str, Path]
    label: str = "local"
    rounds: int = Schedule.rounds
    timeout: float = Schedule.timeout
    ceilings: bool | None = None
    advise: bool = False
    baseline: Node | None = None
    environments: dict[str, Node] = field(default_factory=dict)  # by backend


def load_config(files: Sequence[Path], overrides: Mapping[str, Any], default: Path) -> Config:
    nodes = merged_keys(files, overrides, default)
    if "layers" not in nodes:
        if isinstance(overrides, ModuleConfig):
            raise BadInput("has no `layers`", Place(_MODULE))
        source = files[-1] if files and not default.exists() else default
        raise BadInput("has no `layers`", Place(str(source), 1))
    entries = read_entries(nodes["layers"])
    settings = {name: nodes[name].value(k.parser) for name, k in SETTINGS.items() if name in nodes}
    if settings.pop("conversions", False):
        entries = [replace(entry, conversions=True) for entry in entries]
    libraries = _libraries(nodes["libraries"]) if "libraries" in nodes else {}
    environments = nodes["environments"].mapping() if "environments" in nodes else {}
    refuse_unknown(environments, "environments", (*NAMES, FUNCTION))
    settings |= {"baseline": nodes.get("baseline"), "environments": environments}
    return Config(entries, axes_in(nodes), libraries, **settings)


def merged_keys(
    files: Sequence[Path], overrides: Mapping[str, Any], default: Path
) -> dict[str, Node]:
    """Later files beat earlier ones key by key, and `overrides` beat all.

    `default` lies beneath them, unless a file has layers of its own.
    """
    if isinstance(overrides, ModuleConfig):
        text = json.dumps(overrides, default=str, ensure_ascii=False)  # it may hold paths
        return _top_level(Node.parse(text, _MODULE, has_lines=False))
    sources = list(map(read_keys, files))
    if default.exists() and not any("layers" in source for source in sources):
        sources.insert(0, read_keys(default))
    if overrides:
        text = yaml.safe_dump(dict(overrides), sort_keys=False)
        sources.append(_top_level(Node.parse(text, "--config", has_lines=False)))
    if not sources:
        raise BadInput(f"there is no {default} here; `layermark init` writes one")
    return {key: node for source in sources for key, node in source.items()}


def as_typed(parsed: Mapping[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    """Snakemake reads `--config label=3.10` as the number 3.1. This puts the user's text back."""
    typed = {key: text for key, _, text in (each.partition("=") for each in arguments)}
    return {
        key: typed[key].strip("'\"") if key in typed and isinstance(value, int | float) else value
        for key, value in parsed.items()
    }


def read_keys(path: Path) -> dict[str, Node]:
    return _top_level(Node.parse(read_utf8(path, MOST_CONFIG_BYTES), str(path)))


def _top_level(root: Node) -> dict[str, Node]:
    nodes = with_plain_spellings(root)
    refuse_unknown(nodes, "a config", [*SETTINGS, *SECTIONS, *PARSERS])
    return nodes


def _libraries(mapping: Node) -> dict[str, Path]:
    nodes = mapping.mapping()
    known = {library: None for name in NAMES for library in backend_type(name).library_names}
    refuse_unknown(nodes, "libraries", list(known))
    return {name: Path(node.text()).expanduser().absolute() for name, node in nodes.items()}
