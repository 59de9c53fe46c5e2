"""Where and how a case runs: backends, devices and run options."""

from collections.abc import Callable
from itertools import product

from layermark.backends import backend_type
from layermark.core.case import Options
from layermark.core.errors import BadInput, Place
from layermark.workloads.axes import Axes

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
                cache_state or backend_type(backend).device_type.default_cache,
                (threads or cores) if device == "cpu" else None,
                *(tuning if has_algorithms else ()),
            )
            setups[backend, options] = None
    return list(setups)


def _placements(axes: Axes, automatic: Automatic, place: Place | None) -> list[tuple[str, str]]:
    """Each backend on each listed device of its kind, or on its default one if none is listed."""
    kinds = {device: device and device.partition(":")[0] for device in axes["device"]}
    backends = [
        automatic(kind) if name == "auto" else name
        for name in axes["backends"]
        for kind in kinds.values()
    ]
    needs = {backend: backend_type(backend).device_type.kind for backend in backends}
    for device, kind in kinds.items():
        if kind and kind not in needs.values():
            raise BadInput(f"device {device} does not suit backend {', '.join(needs)}", place)
    return [
        (backend, device or needed)
        for backend, needed in needs.items()
        for device in [each for each, kind in kinds.items() if kind in (None, needed)] or [None]
    ]
