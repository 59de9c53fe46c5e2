"""Compiling a table of prototypes and constants against the vendor's own headers."""

import ctypes
import subprocess
from pathlib import Path

from layermark.devices.native import SCALARS

# `bare<T>` is T without any const, however deep: ctypes has no use for it.
_PRELUDE = """
#include <cstddef>
#include <cstdint>
#include <type_traits>
template <class T> struct Bare { using type = T; };
template <class T> using bare = typename Bare<std::remove_const_t<T>>::type;
template <class T> struct Bare<T *> { using type = bare<T> *; };
template <class R, class... A> struct Bare<R(A...)> { using type = bare<R>(bare<A>...); };
"""


def compile_errors(api, headers: list[str], include_dirs: list[Path], options=()) -> str:
    """What the compiler holds against `api`; empty if it agrees with `headers` (file names)."""
    claims = [*_functions(api), *_types(api), *_constants(api), *_structs(api)]
    source = [
        *(f"#include <{header}>" for header in headers),
        _PRELUDE,
        *(_picker(api, name) for name in api.prototypes),
        *(f'static_assert({claim}, "{subject}");' for subject, claim in claims),
    ]
    command = ["g++", "-std=c++17", "-fsyntax-only", "-w", "-fno-diagnostics-show-caret"]
    command += [*(f"-I{folder}" for folder in include_dirs), *options, "-x", "c++", "-"]
    done = subprocess.run(command, input="\n".join(source), capture_output=True, text=True)
    return (done.stderr or f"g++ ended with {done.returncode}") if done.returncode else ""


def _picker(api, name):
    """Headers may add C++ overloads. The enums among the parameters pick out the C function."""
    listed = api.prototypes[name].parameters
    parameters = [each if each in api.enums else f"P{i}" for i, each in enumerate(listed)]
    deduced = ", ".join(f"class {each}" for each in ("R", *parameters) if each not in api.enums)
    function = f"R (*f)({', '.join(parameters)})"
    return f"template <{deduced}> auto prototype_of_{name}({function}) -> decltype(f);"


def _functions(api):
    for name, (result, parameters) in api.prototypes.items():
        ours, theirs = f"{result} (*)({', '.join(parameters)})", f"prototype_of_{name}({name})"
        yield f"prototype of {name}", f"std::is_same_v<bare<decltype({theirs})>, bare<{ours}>>"
    # A declaration that the table's parser passes over would escape every check.
    yield "every declaration is parsed", f"{api.declarations.count('(')} == {len(api.prototypes)}"


def _types(api):
    """Each type is what ctypes takes it for, also where it is only pointed to."""
    used = {name for result, listed in api.prototypes.values() for name in (result, *listed)}
    pointed_to = {name.removesuffix("*").strip() for name in used - set(SCALARS)}
    for name in sorted((used | (pointed_to - set(api.structs)) | set(api.enums)) - {"void"}):
        if name in api.enums:
            yield f"{name} is an enum", f"std::is_enum_v<{name}>"
        elif name not in SCALARS and name not in api.structs:
            yield f"{name} is a pointer", f"std::is_pointer_v<{name}>"
        yield f"size of {name}", f"sizeof({name}) == {ctypes.sizeof(api.ctype(name))}"


def _constants(api):
    for enum, members in api.enums.items():
        for name, value in members.items():
            yield f"{name} is a {enum}", f"std::is_same_v<decltype({name}), {enum}>"
            yield f"value of {name}", f"{name} == {value}"
    for name, value in api.macros.items():
        yield f"value of {name}", f"({name}) == {value}"


def _structs(api):
    for name, struct in api.structs.items():
        yield f"size of {name}", f"sizeof({name}) == {ctypes.sizeof(struct)}"
        for field, ctype in struct._fields_:
            member, place = f"{name}::{field}", getattr(struct, field)
            is_real = int(ctype in (ctypes.c_float, ctypes.c_double))
            yield f"offset of {member}", f"offsetof({name}, {field}) == {place.offset}"
            yield f"size of {member}", f"sizeof({member}) == {place.size}"
            yield f"type of {member}", f"std::is_floating_point_v<decltype({member})> == {is_real}"
