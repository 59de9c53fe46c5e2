"""DNNMark's config files, with DNNMark's defaults and shapes."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from layermark.core.errors import BadInput, Place, reported_at, warn
from layermark.core.layer import Layer
from layermark.core.values import choice, parse_key, shorten, suggestion, whole
from layermark.layers import KINDS, layer_type
from layermark.layers.pooling import Pooling
from layermark.workloads.readers import dnnmark_tuning
from layermark.workloads.readers.base import Reader, Source
from layermark.workloads.readers.dnnmark_syntax import Section, Setting, read_sections
from layermark.workloads.source_layer import SourceLayer, make_source_layer
from layermark.workloads.workload import Workload

_SHAPE_KEYS = ("n", "c", "h", "w")
# Where DNNMark's defaults differ from ours.
_DEFAULTS = {
    "convolution": {"num_output": "32", "kernel_size": "5", "pad": "2"},
    "pooling": {"kernel_size": "3", "stride": "2"},
    "fully_connected": {"num_output": "4096"},
    "lrn": {"k": "2"},
    "batchnorm": {"batchnorm_mode": "per_activation", "exp_avg_factor": "1"},
}
_run_mode = choice("none", "standalone", "composed")


def has_section(text: str) -> bool:
    titles = "|".join(kind.replace("_", "[-_ ]?") for kind in ("dnnmark", *KINDS))
    header = rf"[\r\n][ \t]*\[ *(?:{titles}) *\][ \t]*[#;\r\n]"
    return re.search(header, f"\n{text}\n", re.IGNORECASE) is not None


def read_dnnmark(text: str, path: Path) -> list[SourceLayer]:
    network = _Network(path.stem)
    for section in read_sections(text, path):
        if section.title.lower() == "dnnmark":
            network.configure(section)
        else:
            network.add(section)
    if not network.items:
        raise BadInput(
            "has no layers: expected a section such as [Convolution]", Place(str(path), 1)
        )
    return network.items


@dataclass
class _Network:
    name: str
    is_composed: bool = False
    items: list[SourceLayer] = field(default_factory=list)
    named: dict[str, int] = field(default_factory=dict)  # positions; a name is its latest holder

    def configure(self, section: Section) -> None:
        if self.items:
            warn("[DNNMark] counts only before the first layer, and is ignored", section.place)
            return
        for key, value, _, place in section.settings:
            if key != "run_mode":
                hint = suggestion(key, ["run_mode"])
                raise BadInput(f"[DNNMark] has no key {shorten(key)}; {hint}", place)
            try:
                self.is_composed = _run_mode(value) == "composed"
            except BadInput as error:
                warn(f"run_mode is ignored: {error.problem}", place)

    def add(self, section: Section) -> None:
        kind = _layer_type(section)
        given = _latest_settings(kind, section)
        previous = self._position_of(_previous_layer(given)) if self.is_composed else None
        not_the_layers = ("previous_layer", *dnnmark_tuning.KEYS)
        keys = {key: setting.value for key, setting in given.items() if key not in not_the_layers}
        defaults = dict(_DEFAULTS.get(kind.kind, {}))
        if keys.get("pad_mode", "").lower() in ("same", "valid"):
            defaults.pop("pad", None)
        defaults["name"] = f"{kind.kind}_{len(self.items)}"
        keys = defaults | keys | self._input_shape(section, given, previous)
        places = {key: setting.place for key, setting in given.items()}
        rounds_up = kind is Pooling and not any(re.search("pad_mode|_end", key) for key in given)
        keys |= {"pad_mode": "ceil"} if rounds_up else {}
        item = make_source_layer(kind, keys, section.place, places, self.name)
        if rounds_up and isinstance(item.layer, Pooling):
            item = replace(item, layer=_rounded_up(item.layer))
        if name := given.get("name"):
            spellings = (name.value.lower(), name.value, name.verbatim)
            self.named |= dict.fromkeys(spellings, len(self.items))
        tunings = dnnmark_tuning.stated_tunings(given)
        item = replace(item, composed=self.is_composed, is_linked=self.is_composed)
        self.items.append(replace(item, previous=previous, tunings=tunings))

    def _input_shape(
        self, section: Section, given: dict[str, Setting], parent: int | None
    ) -> dict[str, str]:
        stated = {key: size for key in _SHAPE_KEYS if key in given and (size := _size(given[key]))}
        previous = _previous_layer(given)
        if not previous or parent is None:
            if missing := [key for key in _SHAPE_KEYS if key not in stated]:
                remedy = "run_mode=composed" if previous else "a previous_layer"
                problem = f"[{section.title}] needs {', '.join(missing)} above zero, or {remedy}"
                raise BadInput(problem, given.get(missing[0], section).place)
            return {}
        shape = dict(zip(_SHAPE_KEYS, self.items[parent].layer.output_shape, strict=True))
        for key, size in stated.items():
            if size != shape[key]:
                problem = f"{key}={size}, but {shorten(previous.value)} gives {key}={shape[key]}"
                if len(stated) == len(_SHAPE_KEYS):
                    raise BadInput(f"{problem}; a root takes previous_layer=null", given[key].place)
                warn(f"{problem}, which is used", given[key].place)
        return {key: str(size) for key, size in shape.items()}

    def _position_of(self, previous: Setting | None) -> int | None:
        if not previous:
            return None
        for name in (previous.verbatim, previous.value, previous.value.lower()):
            if name in self.named:
                return self.named[name]
        hint = suggestion(previous.value, ["null", *(item.name for item in self.items[-20:])])
        raise BadInput(
            f"no earlier layer is named {shorten(previous.value)}; {hint}", previous.place
        )


def _previous_layer(given: dict[str, Setting]) -> Setting | None:
    previous = given.get("previous_layer")
    return previous if previous and previous.value.lower() not in ("", "null") else None


def _layer_type(section: Section) -> type[Layer]:
    try:
        return layer_type(section.title)
    except BadInput:
        titles = ["DNNMark", *(layer_type(kind).__name__ for kind in KINDS)]
        problem = f"unknown section [{section.title[:60]}]; {suggestion(section.title, titles)}"
        raise BadInput(problem, section.place) from None


def _latest_settings(kind: type[Layer], section: Section) -> dict[str, Setting]:
    """The last value wins, so `kernel_size` also undoes an earlier `kernel_size_h`."""
    tuning = dnnmark_tuning.KEYS if kind.kind == "convolution" else ()
    valid = [*kind.spellings(), "name", "previous_layer", "propagation", *tuning]
    given: dict[str, Setting] = {}
    for setting in section.settings:
        key, value, _, place = setting
        if key not in valid:
            problem = f"[{section.title}] has no key {shorten(key)}; {suggestion(key, valid)}"
            raise BadInput(problem, place)
        for undone in (key, *kind.spellings().get(key, ())):
            if (earlier := given.pop(undone, None)) and earlier.value != value:
                warn(f"{key}={value[:60]} replaces line {earlier.place.line}", place)
        given[key] = setting
    return given


def _size(setting: Setting) -> int:
    """Zero is how DNNMark's files say that a size is not given."""
    with reported_at(setting.place):
        return parse_key(setting.key, setting.value, whole(0))


def _rounded_up(layer: Pooling) -> Pooling:
    """DNNMark drops a last window that begins in the padding only if both axes are padded."""
    axes = layer.axes
    if not all(axis.pad for axis in axes):
        even = [replace(axis, pad_end=axis.pad) for axis in axes]
        axes = tuple(axis.reaching(axis.steps_rounded_up) for axis in even)
    return layer.with_padding_of(axes)


def _read(source: Source) -> list[Workload]:
    workload = source.new_workload()
    workload.items = read_dnnmark(source.text(), Path(workload.origin))
    return [workload]


READER = Reader(
    "a .dnnmark file",
    _read,
    knows_name=lambda source: source.suffix == ".dnnmark",
    knows_content=lambda source: has_section(source.sample),
)
