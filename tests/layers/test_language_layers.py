"""Embedding, rope, gated activation and moe: their loads and costs, and planted mistakes."""

from dataclasses import replace

import numpy as np
import pytest

from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.devices.base import ON_HOST
from layermark.devices.host import Host
from layermark.layers import parse_layer
from layermark.verify.checks import _references, verify
from layermark.verify.inputs import make_inputs
from tests.in_process import measure
from tests.layers.widening import widened

EMBEDDING = "embedding tokens=6 vocab_size=300 num_output=16"
ROPE = "rope tokens=6 heads=2 head_size=16 rotary_size=12"
GATED = "gated_activation n=6 c=64"
MOE = "moe tokens=8 hidden_size=32 intermediate_size=64 num_experts=4"


def keys(**changes):
    return lambda layer, given: (replace(layer, **changes), given)


def tensors(**edits):
    return lambda layer, given: (layer, given | {name: edit(given) for name, edit in edits.items()})


MISTAKES = {
    "the next row": (EMBEDDING, tensors(x=lambda t: (t["x"] + 1) % 300)),
    "indices cut to a byte": (EMBEDDING, tensors(x=lambda t: t["x"] % 128)),
    "the other pairing": (ROPE, keys(rope_mode="interleaved")),
    "turned backwards": (ROPE, tensors(sin=lambda t: -t["sin"])),
    "the first token's angles": (ROPE, tensors(cos=lambda t: t["cos"][:1])),
    "gate and up swapped": (GATED, tensors(x=lambda t: t["up"], up=lambda t: t["x"])),
    "gelu for silu": (GATED, keys(activation_mode="gelu")),
    "one expert too few": (MOE, keys(top_k=1)),
    "shares over all experts": (MOE, keys(top_k=4)),
    "equal shares": (MOE, tensors(scores=lambda t: np.sign(t["scores"]))),
    "relu for silu": (MOE, keys(activation_mode="relu")),
    "the next expert's matrix": (MOE, tensors(w_down=lambda t: np.roll(t["w_down"], 1, 0))),
    "the first expert's scales": (
        f"{MOE} weights=int4",
        tensors(w_up_scale=lambda t: t["w_up_scale"][[0] * 4]),
    ),
}


@pytest.mark.parametrize("precision", [Precision.F32, Precision.BF16])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_planted_mistake_is_caught_where_the_right_kernel_passes(mistake, precision):
    text, plant = MISTAKES[mistake]
    inputs = make_inputs(case := Case(parse_layer(text), Mode.INFERENCE, precision))

    def passes(layer, given):
        y = layer.reference(np, case.mode, given)["y"].astype(precision.dtype)
        return verify(Host(), case, inputs, {"y": y}).passed

    right = case.layer, widened(case.layer, inputs)
    assert (passes(*right), passes(*plant(*right))) == (True, False)


@pytest.mark.parametrize(
    ("tokens", "load", "counts"),
    [
        (8, "even", [2] * 8),
        (1, "even", [1, 1, 0, 0, 0, 0, 0, 0]),
        (8, "skewed", [6, 6, 1, 1, 1, 1, 0, 0]),
    ],
)
def test_the_load_decides_which_experts_work_and_whose_bytes_count(tokens, load, counts):
    sizes = "hidden_size=32 intermediate_size=64 num_experts=8"
    case = Case(layer := parse_layer(f"moe tokens={tokens} {sizes} load={load}"), Mode.INFERENCE)
    assert (layer.shares(np, make_inputs(case)["scores"]) > 0).sum(0).tolist() == counts
    assert case.least_bytes == 4 * (np.count_nonzero(counts) * 3 * 32 * 64 + tokens * (2 * 32 + 8))


@pytest.mark.parametrize(("text", "largest"), [(EMBEDDING, 6 * 16), (MOE, 32 * 64)])
def test_a_table_is_never_widened_whole(text, largest):
    sizes, case = [], Case(parse_layer(text), Mode.INFERENCE)
    calculator = ON_HOST._replace(widen=lambda a: sizes.append(a.size) or ON_HOST.widen(a))
    list(_references(calculator, case, make_inputs(case)))
    assert max(sizes) == largest


def test_onednn_gathers_more_rows_than_one_concat_takes_and_says_what_it_knew(onednn):
    result = measure(onednn, "embedding tokens=1100 vocab_size=2000 num_output=8")
    assert (result.status, result.flags) == ("ok", ("known_indices",))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rope tokens=2 head_size=7", "rotary_size=7 must be even"),
        ("rope tokens=2 head_size=8 rotary_size=10", "at most head_size=8"),
        (f"{MOE} top_k=5", "more than num_experts=4"),
        (f"{MOE} weights=int4 group_size=64", "does not divide the 32 inputs"),
        ("network bypass n=2 c=1 | embedding vocab_size=3 num_output=2", "reads indices"),
    ],
)
def test_nonsense_is_refused(text, words):
    with pytest.raises(BadInput, match=words):
        parse_layer(text)
