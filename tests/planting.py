"""Planting a mistake in a call to a C library. An edit takes the arguments and gives others."""

import pytest

from layermark.devices.native import NativeLibrary


def put(place, value):
    return lambda given: [value if i == place else each for i, each in enumerate(given)]


def swap(a, b):
    return lambda given: [given[{a: b, b: a}.get(i, i)] for i in range(len(given))]


def copy(source, place):
    return lambda given: put(place, given[source])(given)


def add(place, amount):
    return lambda given: put(place, given[place] + amount)(given)


def omit(_):
    return None


@pytest.fixture
def plant(monkeypatch):
    """Edit the arguments of one function on their way to the library."""

    def planted(function, edit):
        prepare = NativeLibrary._prepare

        def edited(library, name, arguments):
            changed = edit(arguments) if name == function else arguments
            return (lambda: 0, []) if changed is None else prepare(library, name, changed)

        monkeypatch.setattr(NativeLibrary, "_prepare", edited)

    return planted
