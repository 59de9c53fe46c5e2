"""Finding C libraries, and calling them from a table of their prototypes.

The same tables are compiled against the vendors' headers in the tests.
"""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from layermark.core.errors import Unavailable
from layermark.devices.base import Launch

OUT = object()  # stands for an argument that the function fills in; the call returns its value

SCALARS: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "uint8_t": ctypes.c_uint8,
    "int": ctypes.c_int,
    "unsigned": ctypes.c_uint,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
    "long long": ctypes.c_longlong,
    "unsigned long long": ctypes.c_ulonglong,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "char *": ctypes.c_char_p,
}


class Prototype(NamedTuple):
    result: str
    parameters: tuple[str, ...]


@dataclass(frozen=True)
class Api:
    """The part of a C library that we call. Types that it does not define are opaque pointers."""

    declarations: str  # C prototypes, without `const` and without parameter names
    status: str  # the type of results that are zero on success
    enums: Mapping[str, Mapping[str, int]]
    structs: Mapping[str, type[ctypes.Structure]] = field(default_factory=dict)
    macros: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def prototypes(self) -> dict[str, Prototype]:
        text = " ".join(self.declarations.split())
        return {
            name: Prototype(result.strip(), tuple(filter(None, map(str.strip, listed.split(",")))))
            for result, name, listed in re.findall(r"([^;]+?)(\w+)\(([^)]*)\);", text)
        }

    def ctype(self, name: str) -> Any:
        if name in self.enums:
            return ctypes.c_int
        return self.structs.get(name) or SCALARS.get(name, ctypes.c_void_p)


class NativeLibrary:
    """Calls take constants by their C name, so one of another enum is refused."""

    def __init__(
        self, handle: ctypes.CDLL, api: Api, failure: Callable[[str, int], Exception]
    ) -> None:
        self._handle, self.api, self._failure = handle, api, failure
        self._declared = cache(self._declare)  # building a kernel takes hundreds of calls

    def __call__(self, name: str, *arguments: object) -> Any:
        function, prepared = self._prepare(name, arguments)
        result = function(*prepared)
        if self.api.prototypes[name].result != self.api.status:
            return result
        if result:
            raise self._failure(name, result)
        return prepared[arguments.index(OUT)].contents.value if OUT in arguments else None

    def bind(self, name: str, *arguments: object) -> Launch:
        """The call with its arguments converted beforehand, to be timed."""
        function, prepared = self._prepare(name, arguments)

        def launch() -> None:
            if status := function(*prepared):
                raise self._failure(name, status)

        return launch

    @property
    def path(self) -> str:
        """The file that the dynamic loader really mapped."""
        function = getattr(self._handle, next(iter(self.api.prototypes)))
        file_base_symbol_address = (ctypes.c_char_p * 4)()
        ctypes.CDLL(None).dladdr(function, file_base_symbol_address)
        return os.path.realpath(os.fsdecode(file_base_symbol_address[0] or b""))

    def _prepare(self, name: str, arguments: Sequence[object]) -> tuple[Any, list[Any]]:
        function, converters = self._declared(name)
        return function, [
            convert(each) for convert, each in zip(converters, arguments, strict=True)
        ]

    def _declare(self, name: str) -> tuple[Any, list[Callable[[Any], Any]]]:
        result, parameters = self.api.prototypes[name]
        function = getattr(self._handle, name)
        function.restype = self.api.ctype(result)
        function.argtypes = [self.api.ctype(parameter) for parameter in parameters]
        return function, list(map(self._converter, parameters))

    def _converter(self, parameter: str) -> Callable[[Any], Any]:
        if parameter in self.api.enums and parameter != self.api.status:
            return lambda name: ctypes.c_int(self.api.enums[parameter][name])
        own, pointee = map(self.api.ctype, (parameter, parameter.removesuffix("*").strip()))

        def convert(argument: Any) -> Any:
            if isinstance(argument, (int, float)):
                return own(argument)
            if isinstance(argument, (list, tuple)):
                return (pointee * len(argument))(*argument)
            return ctypes.pointer(pointee()) if argument is OUT else argument

        return convert


def override_variable(library: str) -> str:
    return f"LAYERMARK_{library.upper()}_LIBRARY"


def load(library: str, soname: str, advice: str, homes: Sequence[str] = ()) -> ctypes.CDLL:
    """From the override variable; else this environment, `homes`, wheels, and then the system."""
    path = os.environ.get(override_variable(library))
    if not path:
        installed = [
            *(file for home in (sys.prefix, *homes) for file in Path(home).glob(f"lib/{soname}")),
            *(file for entry in sys.path for file in Path(entry).glob(f"nvidia/*/lib/{soname}")),
        ]
        path = str(installed[0]) if installed else soname
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise Unavailable(f"{error}. {advice}, or set {override_variable(library)}") from None
