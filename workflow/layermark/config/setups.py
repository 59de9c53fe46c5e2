"""Where and how a case runs: contenders, devices and run options."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from layermark.backends import backend_type
from layermark.config.axes import PARSERS, SPELLINGS, Axes
from layermark.core.case import Options, kind_of
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place
from layermark.devices.base import Device

Automatic = Callable[[str | None], str]  # the backend that `auto` means on a kind of device
_OPTIONS = ("threads", "cache", "algorithm", "workspace_limit")


def own_axes(axes: Axes) -> Iterator[Axes]:
    """For each set of contenders with equal options: those contenders, and the axes they set."""
    groups: dict[object, list[Contender]] = {}
    for contender in axes["backends"]:
        groups.setdefault(contender.options, []).append(contender)
    for group in groups.values():
        options = {SPELLINGS[key]: text for key, text in group[0].options}
        values = {name: (PARSERS[name](text),) for name, text in options.items()}
        yield {"backends": tuple(group), **values}


def setups_of(
    axes: Axes, has_algorithms: bool, automatic: Automatic, cores: int | None
) -> list[tuple[Contender, Options]]:
    """Each contender with each distinct set of the options that matter to it."""
    setups: dict[tuple[Contender, Options], None] = {}
    for contender, device in _placements(axes, automatic):
        device_type = _devices(contender)[kind_of(device)]
        for threads, cache_state, *tuning in product(*(axes[name] for name in _OPTIONS)):
            options = Options(
                device,
                cache_state or device_type.default_cache,
                (threads or cores) if device == "cpu" else None,
                *(tuning if has_algorithms else ()),
            )
            setups[contender, options] = None
    return list(setups)


def check_devices(axes: Axes, automatic: Automatic, place: Place | None) -> None:
    """Refuses a device that is asked for, and that no contender can run on."""
    own = ({**axes, **each} for each in own_axes(axes) if "device" in each)
    for each in (axes, *own):
        used = {device for _, device in _placements(each, automatic)}
        if unused := [device for device in each["device"] if device and device not in used]:
            names = ", ".join(c.kernel or c.backend for c in each["backends"])
            hint = "; a kernel for a card needs arrays=torch or arrays=cupy"
            hint *= unused[0] != "cpu" and any(c.kernel for c in each["backends"])
            raise BadInput(f"device {unused[0]} does not suit backend {names}{hint}", place)


def _placements(axes: Axes, automatic: Automatic) -> Iterator[tuple[Contender, str]]:
    """Each contender on each listed device that suits it, or on its default one if none does."""
    kinds = {device: device and kind_of(device) for device in axes["device"]}
    for asked in axes["backends"]:
        if asked.backend == "auto":
            pairs = [(replace(asked, backend=automatic(kind)), d) for d, kind in kinds.items()]
        else:
            suitable = (None, *_devices(asked))
            pairs = [(asked, device) for device, kind in kinds.items() if kind in suitable]
        for contender, device in pairs or [(asked, None)]:
            yield contender, device or next(iter(_devices(contender)))


def _devices(contender: Contender) -> dict[str, type[Device]]:
    return backend_type(contender.backend).devices_of(contender)
