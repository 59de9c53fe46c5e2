"""The keys `weights` and `group_size`: their spelling, their bytes, and their reference."""

import ml_dtypes
import numpy as np
import pytest

from layermark.backends import backend_type
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.core.result import Status
from layermark.devices.host import Host
from layermark.layers import parse_layer
from layermark.layers._stored_weights import WEIGHT_FORMATS
from layermark.verify.checks import verify
from layermark.verify.inputs import make_inputs
from tests.in_process import measure

LINEAR = "fully_connected n=2 c=576 num_output=48"


@pytest.mark.parametrize(
    ("keys", "settled"),
    [
        ("weights=same group_size=7", ""),
        ("weights=int8 group_size=576", " weights=int8"),
        ("weights=fp8 group_size=32", " weights=fp8_e4m3 group_size=32"),
        ("weights=int4", " weights=int4 group_size=64"),
    ],
)
def test_each_format_has_one_spelling(keys, settled):
    assert str(parse_layer(f"{LINEAR} {keys}")) == str(parse_layer(LINEAR)) + settled


@pytest.mark.parametrize(
    ("inputs", "wanted", "group"),
    [(4096, None, 128), (576, 128, 64), (576, 16, 16), (576, 4096, 576), (1000, None, 1000)],
)
def test_a_group_that_does_not_divide_gives_way(inputs, wanted, group):
    layer = parse_layer(f"fully_connected n=1 c={inputs} num_output=8")
    assert layer.with_weights("int4", wanted).group_size == group


def test_a_typed_group_must_divide():
    with pytest.raises(BadInput, match="group_size=128 does not divide the 576 inputs"):
        parse_layer(f"{LINEAR} weights=int4 group_size=128")


@pytest.mark.parametrize(
    ("weights", "stored"),
    [
        ("same", 576 * 48 * 2),
        ("int8", 576 * 48 + 48 * 2),
        ("int4", 576 * 48 // 2 + 9 * 48 * 2),
        ("fp8_e5m2", 576 * 48 + 48 * 4),
    ],
)
def test_bytes_are_the_stored_bytes_with_the_scales(weights, stored):
    case = Case(parse_layer(f"{LINEAR} weights={weights}"), Mode.INFERENCE, Precision.BF16)
    assert case.least_bytes == stored + 2 * (576 + 48) * 2


def test_int4_weights_take_every_value_but_zero():
    w = make_inputs(Case(parse_layer(f"{LINEAR} weights=int4"), Mode.INFERENCE))["w"]
    assert set(w.ravel().tolist()) == set(range(-8, 8)) - {0}


@pytest.mark.parametrize(
    ("mode", "precision", "reason"),
    [("backward_data", "f32", "no backward pass"), ("inference", "int8", "floating-point")],
)
def test_what_has_no_meaning_is_unsupported(mode, precision, reason):
    result = measure(backend_type("numpy")(), f"{LINEAR} weights=int4", mode, precision)
    assert (result.status, reason in result.reason) == (Status.UNSUPPORTED, True)


def _other_fp8(w):

    types = {"float8_e4m3fn": ml_dtypes.float8_e5m2, "float8_e5m2": ml_dtypes.float8_e4m3fn}
    return w.view(types[w.dtype.name])


def _one_group_lost(w, scales):
    scales = scales.copy()
    scales[-1, -1] = 0
    return w, scales


MISTAKES = {
    "first scale for all groups": (WEIGHT_FORMATS, lambda w, s: (w, s[:, :1].repeat(9, 1))),
    "scales transposed": (WEIGHT_FORMATS, lambda w, s: (w, s.T.reshape(s.shape))),
    "one group lost": (WEIGHT_FORMATS, _one_group_lost),
    "read as unsigned": (["int8"], lambda w, s: (w.view(np.uint8), s)),
    "last bit lost": (["int8", "int4"], lambda w, s: (w & ~1, s)),
    "no sign extension": (["int4"], lambda w, s: (w & 15, s)),
    "-8 clipped to -7": (["int4"], lambda w, s: (np.maximum(w, -7), s)),
    "nibbles swapped": (["int4"], lambda w, s: (w.reshape(-1, 2)[:, ::-1].reshape(w.shape), s)),
    "the other fp8": (["fp8_e4m3", "fp8_e5m2"], lambda w, s: (_other_fp8(w), s)),
    "last mantissa bit lost": (
        ["fp8_e4m3", "fp8_e5m2"],
        lambda w, s: ((w.view(np.uint8) & 0xFE).view(w.dtype), s),
    ),
}


@pytest.mark.filterwarnings("ignore:invalid value")  # e4m3 read as e5m2 has infinities
@pytest.mark.parametrize("precision", [Precision.F32, Precision.BF16])
@pytest.mark.parametrize("weights", WEIGHT_FORMATS)
def test_planted_mistakes_are_caught_and_the_right_kernel_passes(weights, precision):
    layer = parse_layer(f"{LINEAR} weights={weights} group_size=64")
    inputs = make_inputs(case := Case(layer, Mode.INFERENCE, precision))

    def passes(w, scales):
        """As libraries do it: the weights are rounded to the precision, and then multiplied."""
        values = w.astype(np.float32) * scales.astype(np.float32).repeat(64, 1)
        rounded = values.astype(precision.dtype).astype(np.float32)
        y = inputs["x"].reshape(2, -1).astype(np.float32) @ rounded.T
        outputs = {"y": y.reshape(layer.output_shape).astype(precision.dtype)}
        return verify(Host(), case, inputs, outputs).passed

    given = inputs["w"], inputs["w_scale"]
    assert passes(*given)
    planted = {name: edit for name, (formats, edit) in MISTAKES.items() if weights in formats}
    assert [name for name, edit in planted.items() if passes(*edit(*given))] == []
