"""Attention with a cache: which keys count, and what that makes of its FLOPs and bytes."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from layermark.backends.numpy import NumPy
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.core.result import Status
from layermark.layers import parse_layer
from layermark.workloads.sources import read_source
from tests.in_process import measure

DECODING = "attention n=1 heads=9 kv_heads=3 query_length=1 head_size=64 kv_length=2048"


def shares(layer):
    """What each query takes from each key, read off the reference by values that are one-hot."""
    given = {name: np.ones(spec.shape) for name, spec in layer.inputs(Mode.INFERENCE).items()}
    given["v"] = np.eye(layer.kv_length)[None, None]
    return layer.reference(np, Mode.INFERENCE, given)["y"][0, 0]


def small(queries, keys, options):
    sizes = f"query_length={queries} kv_length={keys} head_size=2 v_head_size={keys}"
    return parse_layer(f"attention n=1 {sizes} {options}")


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("causal=true", ["x....", "xx..."]),
        ("causal=top_left", ["x....", "xx..."]),
        ("causal=bottom_right", ["xxxx.", "xxxxx"]),
        ("causal=bottom_right window=2", ["..xx.", "...xx"]),
        ("causal=true window=1", ["x....", ".x..."]),
    ],
)
def test_which_keys_each_query_sees(options, rows):
    seen = ["".join(".x"[int(share > 0)] for share in row) for row in shares(small(2, 5, options))]
    assert seen == rows


def test_flops_and_bytes_count_what_the_reference_uses():
    for queries, keys, window, causal in product(
        (1, 3, 6), (1, 3, 7), (0, 1, 2, 5), ("false", "true", "bottom_right")
    ):
        needs_keys = window or causal == "bottom_right"
        if (needs_keys and queries > keys) or (window and causal == "false"):
            continue
        layer = small(queries, keys, f"causal={causal} window={window} mask=true")
        is_seen, row = shares(layer) > 0, 2 + keys  # the elements of a key and of its value
        assert layer.flops(Mode.INFERENCE) == 2 * row * is_seen.sum(), layer
        assert layer.flops(Mode.BACKWARD_DATA) == 4 * row * is_seen.sum(), layer
        elements = row * (queries + is_seen.any(axis=0).sum()) + is_seen.sum()
        assert Case(layer, Mode.INFERENCE).least_bytes == 4 * elements, layer


def test_a_decoding_step_reads_the_shared_cache_once():
    case = Case(parse_layer(f"{DECODING} causal=bottom_right"), Mode.INFERENCE, Precision.BF16)
    assert case.flops == 4 * 9 * 2048 * 64
    assert case.least_bytes == 2 * (2 * 3 * 2048 * 64 + 2 * 9 * 64)


def test_a_window_that_covers_the_cache_is_no_window():
    plain = f"{DECODING} causal=bottom_right"
    assert parse_layer(f"{plain} window=2048") == parse_layer(plain)
    assert parse_layer(f"{plain} window=2047") != parse_layer(plain)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("window=2", "window needs causal=true or causal=bottom_right"),
        ("causal=bottom_right kv_length=3", "kv_length of at least query_length=4"),
        ("causal=true window=2 kv_length=3", "kv_length of at least query_length=4"),
        ("causal=bottomright", "did you mean 'bottom_right'"),
    ],
)
def test_keys_that_make_no_sense_are_refused(keys, message):
    with pytest.raises(BadInput, match=message):
        parse_layer(f"attention n=1 query_length=4 head_size=8 {keys}")


@pytest.mark.parametrize(
    ("keys", "warns"),
    [("causal=true", True), ("causal=bottom_right", False), ("causal=false", False)],
)
def test_causal_from_the_top_left_over_a_cache_is_warned_of(keys, warns, monkeypatch):
    told = []
    monkeypatch.setattr("layermark.workloads.source_layer.warn", lambda text, _: told.append(text))
    read_source(f"{DECODING} {keys}")
    read_source(f"attention n=1 h=8 w=8 {keys}")
    assert len(told) == warns
    assert all("first 1 of its 2,048 keys" in t and "causal=bottom_right" in t for t in told)


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize(
    "misread",
    [np.zeros_like, lambda mask: mask[::-1], lambda mask: mask.swapaxes(2, 3)],
    ids=["ignored", "of another sample", "transposed"],
)
def test_a_kernel_that_misreads_the_mask_is_wrong(misread, precision):
    class Mistaken(NumPy):
        def prepare(self, request):
            inputs = request.inputs | {"mask": misread(request.inputs["mask"])}
            return super().prepare(replace(request, inputs=inputs))

    layer = "attention n=2 heads=2 query_length=6 head_size=8 mask=true"
    assert measure(Mistaken(), layer, precision=precision).status is Status.WRONG
