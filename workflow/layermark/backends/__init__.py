"""The libraries under test, one folder a backend. Importing one loads no library."""

import pkgutil
from importlib import import_module

from layermark.backends.base import Backend

NAMES = tuple(m.name for m in pkgutil.iter_modules(__path__) if m.ispkg and m.name[0] != "_")


def backend_type(name: str) -> type[Backend]:
    found: type[Backend] = import_module(f"{__name__}.{name}").BACKEND
    return found
