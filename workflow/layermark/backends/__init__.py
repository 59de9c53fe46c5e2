"""The libraries under test, one folder a backend. Importing one loads no library.

Another package adds a backend by an entry point in the group `layermark.backends`, which names
its subclass of `Backend`.
"""

import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from layermark.backends.base import Backend
from layermark.backends.kernel import Candidate, Request
from layermark.core.errors import Unavailable
from layermark.devices.host import Host

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

FUNCTION = "function"  # runs users' kernels, which are named by their file instead
_WHOLE_MODELS_ONLY = "onnxruntime"
NAMES: tuple[str, ...]  # of all the others

_OURS = tuple(m.name for m in pkgutil.iter_modules(__path__) if m.ispkg and m.name[0] != "_")


def __getattr__(name: str) -> tuple[str, ...]:
    """`NAMES` is worked out on demand: the search for entry points would slow every worker."""
    if name != "NAMES":
        raise AttributeError(name)
    return (
        *(each for each in _OURS if each not in (FUNCTION, _WHOLE_MODELS_ONLY)),
        *_entry_points(),
    )


@cache
def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    found = {each.name.lower().replace("-", "_"): each for each in entry_points(group=__name__)}
    taken = (*_OURS, "auto")
    return {
        name: found[name] for name in sorted(found) if name.isidentifier() and name not in taken
    }


@cache
def backend_type(name: str) -> type[Backend]:
    if name in _OURS:
        found: type[Backend] = import_module(f"{__name__}.{name}").BACKEND
        return found
    if not (entry := _entry_points().get(name)):
        return _broken(f"no package in this environment provides the backend {name}")
    try:
        found = entry.load()
    except Exception as error:  # one broken package must not stop every command
        return _broken(f"{entry.value} cannot be imported: {type(error).__name__}: {error}")
    if not (
        isinstance(found, type) and issubclass(found, Backend) and hasattr(found, "device_type")
    ):
        return _broken(f"{entry.value} is not a subclass of Backend with a device_type")
    return found


def _broken(reason: str) -> type[Backend]:
    class Broken(Backend):
        device_type = Host

        def __init__(self, ordinal: int = 0) -> None:
            raise Unavailable(reason)

        def candidates(self, request: Request) -> Sequence[Candidate]:
            raise Unavailable(reason)

    return Broken
