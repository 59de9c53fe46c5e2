"""The loaded library: its engine, its stream, and the objects that it makes."""

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from layermark.backends.onednn._api import DNNL, SINCE, Argument, Version
from layermark.core.errors import Unavailable, Unsupported
from layermark.core.tensors import Shape
from layermark.devices.base import Launch, in_turn
from layermark.devices.host import usable_cores
from layermark.devices.native import OUT, NativeLibrary, load

_ADVICE = "On x86-64 Linux, `pip install onednn-cpu-gomp` and the system's libgomp provide it"
_DATA_TYPES = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "bool": "u8",
    "uint8": "u8",
    "int8": "s8",
    "int32": "s32",
    "int4": "s4",
    "float8_e4m3fn": "f8_e4m3",
    "float8_e5m2": "f8_e5m2",
}


class Engine:
    def __init__(self) -> None:
        self.dnnl = NativeLibrary(load("onednn", "libdnnl.so.3", _ADVICE), DNNL, _failure)
        version = Version.from_address(self.dnnl("dnnl_version"))
        self.version = f"{version.major}.{version.minor}.{version.patch}"
        if version.major != 3:
            raise Unavailable(f"{self.dnnl.path} is oneDNN {self.version}, and 3.x is needed")
        self.release = (version.major, version.minor)
        self._runtime: int = version.cpu_runtime
        try:
            self.handle: int = self.dnnl("dnnl_engine_create", OUT, "dnnl_cpu", 0)
        except RuntimeError as error:
            raise Unavailable(f"{self.dnnl.path} has no working CPU engine: {error}") from None
        in_order = DNNL.enums["dnnl_stream_flags_t"]["dnnl_stream_in_order"]
        self._stream: int = self.dnnl("dnnl_stream_create", OUT, self.handle, in_order)
        self.dnnl("dnnl_set_primitive_cache_capacity", 0)  # or memory grows with every case

    def check_threads(self, threads: int | None) -> None:
        """OMP_NUM_THREADS, which the supervisor sets, steers only the OpenMP builds."""
        fixed = 1 if self._runtime == DNNL.macros["DNNL_RUNTIME_SEQ"] else usable_cores()
        if self._runtime != DNNL.macros["DNNL_RUNTIME_OMP"] and threads != fixed:
            raise Unsupported(f"this build of oneDNN runs only with threads={fixed}")

    def has(self, symbol: str) -> bool:
        return self.release >= SINCE[symbol]

    def require(self, symbol: str, feature: str) -> None:
        if not self.has(symbol):
            version = ".".join(map(str, SINCE[symbol]))
            raise Unsupported(f"{feature} needs oneDNN {version}, and this is {self.version}")

    def create(self, kind: str, function: str, *arguments: object, cleanup: ExitStack) -> int:
        handle: int = self.dnnl(function, OUT, *arguments)
        cleanup.callback(self.dnnl, f"dnnl_{kind}_destroy", handle)
        return handle

    def describe(self, shape: Shape, dtype: np.dtype[Any], tag: str, cleanup: ExitStack) -> int:
        """A memory descriptor. The tag `plain` is row-major at any rank, and `hw` covers depth."""
        tag = {"plain": "abcdef"[: len(shape)], "any": "format_tag_any"}.get(tag, tag)
        tag = tag.replace("hw", "dhw") if len(shape) == 5 else tag
        arguments = (len(shape), shape, data_type(dtype), f"dnnl_{tag}")
        return self.create(
            "memory_desc", "dnnl_memory_desc_create_with_tag", *arguments, cleanup=cleanup
        )

    def size(self, descriptor: int) -> int:
        return int(self.dnnl("dnnl_memory_desc_get_size", descriptor))

    def shape(self, descriptor: int) -> Shape:
        rank, sizes = ctypes.c_int(), ctypes.POINTER(ctypes.c_int64)()
        self.dnnl("dnnl_memory_desc_query", descriptor, "dnnl_query_ndims_s32", ctypes.byref(rank))
        self.dnnl("dnnl_memory_desc_query", descriptor, "dnnl_query_dims", ctypes.byref(sizes))
        return tuple(sizes[: rank.value])

    def launcher(self, primitive: int, memories: Mapping[str, int], cleanup: ExitStack) -> Launch:
        """Runs a described primitive to its end, on memories named as in DNNL_ARG_*."""
        compiled = self.create("primitive", "dnnl_primitive_create", primitive, cleanup=cleanup)
        pairs = [Argument(argument_number(role), at) for role, at in memories.items()]
        arguments = (Argument * len(pairs))(*pairs)
        return self.on_stream("dnnl_primitive_execute", compiled, len(pairs), arguments)

    def on_stream(self, function: str, kernel: int, *arguments: object) -> Launch:
        """A call that runs a primitive or a compiled partition, and waits for it."""
        execute = self.dnnl.bind(function, kernel, self._stream, *arguments)
        if self._runtime == DNNL.macros["DNNL_RUNTIME_OMP"]:
            return execute  # which returns only when it is done
        return in_turn(execute, self.dnnl.bind("dnnl_stream_wait", self._stream))


def data_type(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _DATA_TYPES:
        raise Unsupported(f"oneDNN has no {dtype.name}")
    return f"dnnl_{_DATA_TYPES[dtype.name]}"


def argument_number(role: str) -> int:
    """Of a role such as SRC or MULTIPLE_SRC+2."""
    terms = role.split("+")
    return sum(int(each) if each.isdigit() else DNNL.macros[f"DNNL_ARG_{each}"] for each in terms)


def _failure(function: str, status: int) -> Exception:
    names = {code: name for name, code in DNNL.enums["dnnl_status_t"].items()}
    name = names.get(status, f"status {status}")
    if name in ("dnnl_unimplemented", "dnnl_last_impl_reached"):
        return Unsupported("oneDNN has no kernel for this case on this CPU")
    return (MemoryError if name == "dnnl_out_of_memory" else RuntimeError)(f"{function}: {name}")
