"""What MIOpen calls the solvers that its C API only numbers."""

import ctypes

NAIVE = range(85, 88)  # one for each pass. A solver keeps its number in every version

TO_STRING = "_ZNK6miopen6solver2Id8ToStringB5cxx11Ev"  # miopen::solver::Id::ToString() const


class _Id(ctypes.Structure):
    _fields_ = (("value", ctypes.c_uint64), ("is_valid", ctypes.c_bool))


class _String(ctypes.Structure):
    """libstdc++'s."""

    _fields_ = (("text", ctypes.c_char_p), ("size", ctypes.c_size_t), ("room", ctypes.c_char * 16))


def solver_name(miopen: ctypes.CDLL, number: int) -> str:
    """As in MIOpen's logs, but `Name:2-3` for `Name<2-3>`. Each call leaks the name's bytes."""
    if not hasattr(miopen, TO_STRING):
        return f"solver_{number}"
    name = _String()
    # On x86-64, ROCm's one architecture, the place for the result comes before `this`.
    getattr(miopen, TO_STRING)(ctypes.pointer(name), ctypes.pointer(_Id(number, True)))
    return bytes(name.text).decode().replace("<", ":").replace(">", "")
