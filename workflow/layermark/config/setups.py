"""Where and how a case runs: backends, devices and run options."""

from collections.abc import Callable
from itertools import product

from layermark.backends import backend_type
from layermark.config.axes import Axes
from layermark.core.case import Options, kind_of
from layermark.core.errors import BadInput, Place

Automatic = Callable[[str | None], str]  # the backend that `auto` means on a kind of device

_OPTIONS = ("threads", "cache", "algorithm", "workspace_limit")


def setups_of(
    axes: Axes, has_algorithms: bool, automatic: Automatic, cores: int | None, place: Place | None
) -> list[tuple[str, Options]]:
    """Each backend with each distinct set of the options that matter to it."""
    setups: dict[tuple[str, Options], None] = {}
    for backend, device in _placements(axes, automatic, place):
        for threads, cache_state, *tuning in product(*(axes[name] for name in _OPTIONS)):
            options = Options(
                device,
                cache_state or backend_type(backend).device_types()[kind_of(device)].default_cache,
                (threads or cores) if device == "cpu" else None,
                *(tuning if has_algorithms else ()),
            )
            setups[backend, options] = None
    return list(setups)


def _placements(axes: Axes, automatic: Automatic, place: Place | None) -> list[tuple[str, str]]:
    """Each backend on each listed device that suits it, or on its default one if none does."""
    kinds = {device: device and kind_of(device) for device in axes["device"]}
    placements = []
    for name in axes["backends"]:
        if name == "auto":
            pairs = [(automatic(kind), device) for device, kind in kinds.items()]
        else:
            suitable = (None, *backend_type(name).device_types())
            pairs = [(name, device) for device, kind in kinds.items() if kind in suitable]
        for backend, device in pairs or [(name, None)]:
            placements.append((backend, device or backend_type(backend).device_type.kind))
    for device in filter(None, kinds):
        if device not in (placed for _, placed in placements):
            names = ", ".join(axes["backends"])
            raise BadInput(f"device {device} does not suit backend {names}", place)
    return placements
