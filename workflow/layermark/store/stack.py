"""A stack is what a number was measured on: the device, the libraries and the interpreter."""

from layermark.store.records import Record

_IDENTIFYING = ("name", "model", "cores")
_ISA_CAPS = ("CPU_ISA", "CPU_ISA_HINTS", "_TARGET")  # ends of the variables that cap a library


def software(stack: Record) -> Record:
    versions = {name: library["version"] for name, library in stack["libraries"].items()}
    capped = {name: value for name, value in stack["variables"].items() if name.endswith(_ISA_CAPS)}
    return versions | capped


def identity(stack: Record) -> Record:
    """What must agree for two numbers to share a label. Equal nodes of a cluster do agree."""
    return {f"device {key}": stack["device"][key] for key in _IDENTIFYING} | software(stack)
