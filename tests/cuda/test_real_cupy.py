"""The fake CuPy against the real one. What ran on the fake then uses only what the real one has."""

import ast
import inspect
import os
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType

import pytest

import layermark
from tests.cuda.fake import cupy as fake
from tests.cuda.fake.cupy._machine import Machine

PACKAGE = Path(layermark.__file__).parent
BUILT_BY_US = (fake.cuda.Stream, fake.cuda.Event)  # their constructors are compared too
Parameter = inspect.Parameter


@pytest.fixture(scope="module")
def real():
    return pytest.importorskip("cupy", reason="needs the wheel cupy-cuda13x")


def signature(function):
    """Compiled functions state theirs, with C types, only in the first line of their docstring."""
    try:
        return inspect.signature(function)
    except ValueError:
        listed = re.match(r"[\w.]+\((.*)\)", function.__doc__)[1].replace("\\*", "*")
        untyped = re.sub(r"\b\w+ (?=\w)", "", listed)
        return inspect.signature(eval(f"lambda {untyped}: None"))


def call_excess(path, ours, theirs):
    """Any call that ours accepts must mean the same to theirs."""
    theirs = signature(theirs).parameters
    places = [name for name, each in theirs.items() if each.kind is not Parameter.KEYWORD_ONLY]
    ours = signature(ours).parameters
    for place, (name, each) in enumerate(ours.items()):
        if each.kind is Parameter.POSITIONAL_ONLY:
            fits = place < len(places)
        elif each.kind is Parameter.KEYWORD_ONLY:
            fits = name in theirs
        else:
            fits = places[place : place + 1] == [name]
        if fits and each.default is not Parameter.empty:
            fits = each.default == theirs[name].default
        if not fits:
            yield f"{path}({name})"
    for name, each in list(theirs.items())[len(ours) :]:
        if each.default is Parameter.empty and each.kind is Parameter.POSITIONAL_OR_KEYWORD:
            yield f"{path}() without {name}"


def excess(ours, theirs, path="cupy"):
    """What `ours` offers and `theirs` does not."""
    for name, member in vars(ours).items():
        is_special = name.startswith("__") and inspect.isfunction(member)
        if name.startswith("_") and not is_special:
            continue
        here, counterpart = f"{path}.{name}", getattr(theirs, name, None)
        if counterpart is None:
            yield here
        elif isinstance(member, ModuleType | type):
            yield from excess(member, counterpart, here)
        elif isinstance(member, int):
            yield from [here] * (member != counterpart)
        elif callable(member) and (not is_special or ours in BUILT_BY_US):
            yield from call_excess(here, member, counterpart)


def test_the_fake_offers_nothing_that_the_real_one_lacks(real):
    assert list(excess(fake, real)) == []


@pytest.mark.parametrize(
    ("owner", "name", "planted", "expected"),
    [
        (fake, "bfloat16", 0, "cupy.bfloat16"),
        (fake.cuda.runtime, "memcpyHostToDevice", 2, "cupy.cuda.runtime.memcpyHostToDevice"),
        (fake.cuda.runtime, "free", lambda ptr, stream: None, "cupy.cuda.runtime.free(stream)"),
        (fake, "full", lambda shape: None, "cupy.full() without fill_value"),
        (fake, "exp", lambda x, /, *, order: None, "cupy.exp(order)"),
        (fake.ndarray, "max", lambda self, *, initial: None, "cupy.ndarray.max(initial)"),
        (fake.cuda.Event, "query", lambda self: None, "cupy.cuda.Event.query"),
    ],
)
def test_a_planted_excess_is_found(real, monkeypatch, owner, name, planted, expected):
    monkeypatch.setattr(owner, name, planted, raising=False)
    assert list(excess(fake, real)) == [expected]


def test_the_attributes_of_instances_are_real(real):
    error = real.cuda.runtime.CUDARuntimeError(fake.cuda.runtime._OUT_OF_MEMORY)
    assert isinstance(error, RuntimeError)
    assert (error.status, "cudaErrorMemoryAllocation" in str(error)) == (2, True)
    assert real.cuda.Stream.null.ptr == 0
    assert isinstance(real.get_default_memory_pool(), real.cuda.MemoryPool)
    assert issubclass(real.cuda.memory.OutOfMemoryError, MemoryError)


def names_used(file):
    """The attributes of `xp`, `cupy` and `runtime` in the source, whether or not a test runs it."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute):
            used = re.fullmatch(r"(?:\w+\.)*?(xp|cupy|cuda|runtime)\.([\w.]+)", ast.unparse(node))
            if used:
                yield {"runtime": "cuda.runtime.", "cuda": "cuda."}.get(used[1], "") + used[2]


def test_every_name_in_the_source_is_real(real):
    patterns = (
        "layers/*.py",
        "devices/gpu*.py",
        "backends/_shared/gpu*.py",
        "verify/checks.py",
        "backends/_shared/arrays.py",
        "backends/_shared/blocking.py",
        "backends/cu*/*.py",
        "backends/function/_arrays.py",
    )
    used = {name for each in patterns for file in PACKAGE.glob(each) for name in names_used(file)}
    assert {"log1p", "stack", "asnumpy", "cuda.Stream", "cuda.runtime.memsetAsync"} <= used
    absent = object()

    def find(name):
        return reduce(lambda owner, part: getattr(owner, part, absent), name.split("."), real)

    assert [name for name in used if find(name) is absent] == []


def test_the_keys_of_a_cards_properties_are_real(real):
    """Only a GPU can fill the dictionary, but its keys are among the compiled module's strings."""
    module = sys.modules[real.cuda.runtime.getDeviceProperties.__module__]
    compiled = Path(module.__file__).read_bytes()
    assert [key for key in Machine().cards[0] if f"{key}\0".encode() not in compiled] == []


def test_with_no_card_visible_the_gpu_is_unavailable(real):
    script = "from layermark.devices.gpu import Gpu; Gpu(0)"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(PACKAGE.parent)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"Unavailable: CuPy finds no usable GPU: cudaError" in done.stderr
