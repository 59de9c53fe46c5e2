"""The keys of transpose, gather, cast and a broadcasting eltwise, and the bytes that they move."""

import pytest

from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.layers import parse_layer


@pytest.mark.parametrize(
    ("text", "shape", "least_bytes"),
    [
        ("transpose n=2 c=3 h=4 w=5 order=NHCW", (2, 4, 3, 5), 2 * 4 * 120),
        ("gather n=1000 c=8 axis=n num_indices=5", (5, 8, 1, 1), 2 * 4 * 40 + 4 * 5),
        ("gather n=2 c=1 num_indices=5 start=0 step=0", (2, 5, 1, 1), 4 * 2 + 4 * 10),
        ("cast n=2 c=3 to_type=int8 scaled=true", (2, 3, 1, 1), 4 * 6 + 6),
        ("eltwise n=2 c=3 broadcast_first=c broadcast=n", (2, 3, 1, 1), 4 * (2 + 3 + 6)),
    ],
)
def test_only_what_is_read_counts_as_traffic(text, shape, least_bytes):
    layer = parse_layer(text)
    assert (layer.output_shape, Case(layer, Mode.INFERENCE).least_bytes) == (shape, least_bytes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("transpose order=nch", "each letter of nchw once"),
        ("gather num_indices=3 start=1", "positions 1 to 3 are not all within c=3"),
        ("gather num_indices=2 step=2", "step needs start"),
        ("gather num_indices=2 axis=d", "needs d"),
        ("cast", "must differ"),
        ("cast to_type=int8", "with scaled=true"),
        ("cast to_type=f16 scaled=true", "needs an integer type"),
        ("eltwise eltwise_mode=div num_inputs=3", "two inputs"),
        ("eltwise broadcast=c broadcast_first=nc", "along the same axis"),
    ],
)
def test_keys_that_make_no_sense_are_refused(text, words):
    with pytest.raises(BadInput, match=words):
        parse_layer(f"{text} n=2 c=3")


def test_a_network_hands_on_only_the_type_that_the_next_layer_takes():
    start = "network cast n=2 c=3 to_type="
    assert parse_layer(f"{start}f16 | cast from_type=f16").links[1].previous == 0
    for rest in ("f16 | activation", "int8 scaled=true | cast from_type=int8"):
        with pytest.raises(BadInput, match="layer 2: layer 1 must give it floating-point"):
            parse_layer(start + rest)
