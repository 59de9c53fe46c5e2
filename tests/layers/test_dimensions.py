"""A layer names its own dimensions, takes indices, and may change its input's format."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from layermark.analysis.labels import layer_labels
from layermark.backends._shared.arrays import reference_kernel
from layermark.backends.kernel import Request
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options, digest
from layermark.core.errors import BadInput, Place
from layermark.core.format import F32
from layermark.core.layer import Count, Dimension, Layer
from layermark.core.tensors import Arithmetic, Input, Output, Role, indices
from layermark.devices.host import Host
from layermark.layers import parse_layer
from layermark.verify.checks import verify
from layermark.verify.inputs import make_inputs
from layermark.workloads.source_layer import make_source_layer

RELEASED = Path(__file__).with_name("released_ids.txt").read_text().splitlines()[1:]


@dataclass(frozen=True, kw_only=True)
class Lookup(Layer):
    kind = "lookup"
    tokens = Dimension("n")

    rows: Count = 100

    def inputs(self, mode):
        table = Input((self.rows, 8), Role.WEIGHTS, needed=self.tokens / self.rows)
        return {"x": indices(self.input_shape, self.rows), "w": table}

    def outputs(self, mode):
        return {"y": Output((self.tokens, 8), format=F32, arithmetic=Arithmetic.EXACT)}

    def flops(self, mode):
        return 0

    def reference(self, xp, mode, given):
        return {"y": given["w"][given["x"].ravel()]}


def test_every_released_case_keeps_its_id():
    precisions = [Precision(name) for name in ("f32", "tf32", "f16", "bf16", "int8")]
    assert len(RELEASED) > 100
    for expected, text in (line.split(" ", 1) for line in RELEASED):
        layer = parse_layer(text)
        ids = [Case(layer, *axes).id for axes in product(layer.modes, precisions, Layout)]
        assert digest(*sorted(ids)) == expected, text


def test_letters_are_aliases_and_the_names_are_printed():
    layer = parse_layer("attention n=2 c=9 h=1 w=64")
    assert str(layer).startswith("attention n=2 heads=9 query_length=1 head_size=64")
    assert parse_layer(str(layer)) == layer
    assert (layer.heads, layer.query_length, layer.head_size) == layer.input_shape[1:]


def test_a_network_hands_on_named_dimensions():
    network = parse_layer("network bypass n=2 c=3 h=4 w=8 | attention heads=3")
    assert "heads=3" not in str(network)
    assert parse_layer(str(network)) == network


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tokens": "2", "n": "2"}, "n is another name for tokens"),
        ({"tokens": "2", "h": "3"}, "lookup takes no h; its dimensions are tokens$"),
        ({"tokens": "0"}, "tokens: must be at least 1"),
        ({}, "lookup needs tokens"),
    ],
)
def test_messages_use_the_layers_own_names(keys, message):
    with pytest.raises(BadInput, match=message):
        Lookup.from_keys(keys)


def test_the_batch_may_have_a_name():
    stated, unstated = (make_source_layer(Lookup, k, Place("")) for k in ({"tokens": "5"}, {}))
    assert (str(stated.layer), stated.states_batch) == ("lookup tokens=5", True)
    assert (str(unstated.at_batch(7)), unstated.states_batch) == ("lookup tokens=7", False)
    rows = [{"name": "ids", "params": str(unstated.at_batch(n))} for n in (1, 8)]
    assert layer_labels(rows) == ["ids", "ids"]


def test_indices_stay_integers_and_each_tensor_has_its_own_format():
    case = Case(Lookup.from_keys({"tokens": "5"}), Mode.INFERENCE, Precision.BF16)
    assert case.least_bytes == 5 * 4 + 5 * 8 * 2 + 5 * 8 * 4
    inputs = make_inputs(case)
    kernel = reference_kernel(
        np, np.array, Request(case, Options("cpu", "warm"), inputs, ExitStack())
    )
    kernel.run()
    y = kernel.outputs["y"].read()
    assert y.dtype == np.float32
    assert verify(Host(), case, inputs, {"y": y}).passed
    assert not verify(Host(), case, inputs, {"y": y[::-1]}).passed
