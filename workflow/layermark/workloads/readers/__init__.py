"""The registry of the formats that Layermark reads.

A format is a module here with a one-word name, such as `table.py`, that defines `READER` (see
`base.Reader`). Every such module is imported whenever a source is read, so it must import heavy
libraries only inside its `read` function. Modules with an underscore in their names, such as
`onnx_model.py`, are parts of a format, and the registry does not import them.
"""

import pkgutil
from functools import cache
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


@cache
def _public_objects() -> list[object]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if "_" not in module.name]
    modules = [import_module(f"{__name__}.{name}") for name in names]
    return [value for module in modules for key, value in vars(module).items() if key.isupper()]


def registered(kind: type[T]) -> list[T]:
    """The constants of this type that the formats' modules define, in the order of their names."""
    return [value for value in _public_objects() if isinstance(value, kind)]
