"""int8: its reference against integer arithmetic, and what the verifier lets pass."""

from dataclasses import replace

import numpy as np
import pytest

from layermark.backends.numpy import NumPy
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.core.result import Status
from layermark.layers import examples, parse_layer
from layermark.verify.inputs import make_inputs
from tests.in_process import measure

QUANTISED = [layer for layer in examples() if Precision.INT8 in layer.precisions]
DENSE = "fully_connected n=9 c=300 num_output=40 bias=true"


def computed(text):
    case = Case(parse_layer(text), Mode.INFERENCE, Precision.INT8)
    inputs = make_inputs(case)
    wide = {name: array.astype(np.float64) for name, array in inputs.items()}
    return inputs, case.definition.reference(np, case.mode, wide)["y"]


def test_accumulators_are_sums_of_integers_of_seven_bits():
    inputs, y = computed(f"{DENSE} zero_points=both requantize=false")
    x, w = (inputs[name].squeeze().astype(np.int64) for name in "xw")
    assert (x.min() > 0, x.max(), w.min(), w.max()) == (True, 127, -63, 63)
    assert np.array_equal(y.squeeze(), (x - 61) @ (w - 3).T + inputs["b"])


def test_requantised_outputs_have_a_scale_for_each_channel_and_some_saturate():
    inputs, y = computed(f"{DENSE} zero_points=data scale_mode=per_channel")
    _, sums = computed(f"{DENSE} zero_points=data requantize=false")
    assert len(set(inputs["scale"])) == 40
    unclipped = np.rint(sums.squeeze() * inputs["scale"]) - 9
    assert np.array_equal(y.squeeze(), unclipped.clip(-128, 127))
    assert 0 < np.mean(unclipped != y.squeeze()) < 0.2


def test_padding_counts_as_the_zero_point():
    keys = "n=1 c=2 h=2 w=2 num_output=3 kernel_size=1 pad=1 zero_points=data"
    assert (computed(f"convolution {keys}")[1][..., 0, :] == -9).all()


def with_fault(fault):
    class Planted(NumPy):
        def prepare(self, request):
            kernel = super().prepare(request)
            return replace(kernel, run=lambda: fault(kernel.run, kernel.outputs["y"].array))

    return Planted()


def off_by(steps):
    def fault(run, y):
        run()
        y.flat[-1] -= steps if y.flat[-1] > 0 else -steps

    return fault


def unwritten_tail(run, y):
    before = y.flat[-1]
    run()
    y.flat[-1] = before


@pytest.mark.parametrize("layer", QUANTISED, ids=str)
def test_an_accumulator_is_exact_and_a_requantised_output_within_one_step(layer):
    def status(fault):
        return measure(with_fault(fault), layer, "inference", "int8").status

    assert status(off_by(0)) is Status.OK
    assert status(off_by(1)) is (Status.OK if layer.requantize else Status.WRONG)
    assert status(off_by(2)) is status(unwritten_tail) is Status.WRONG


@pytest.mark.parametrize(
    ("layer", "mode"),
    [(DENSE, "backward_data"), ("softmax n=2 c=9", "inference"), (f"network {DENSE}", "inference")],
)
def test_the_rest_is_unsupported(layer, mode):
    result = measure(NumPy(), layer, mode, "int8")
    assert (result.status, "int8 is for inference" in result.reason) == (Status.UNSUPPORTED, True)


def test_its_keys_make_another_case_only_in_int8():
    layers = parse_layer(DENSE), parse_layer(f"{DENSE} zero_points=data")
    ids = {p: {Case(layer, Mode.INFERENCE, p).id for layer in layers} for p in Precision}
    assert [precision for precision in ids if len(ids[precision]) == 2] == [Precision.INT8]


def test_bytes_count_each_tensor_in_its_own_type():
    case = Case(parse_layer(f"{DENSE} requantize=false"), Mode.INFERENCE, Precision.INT8)
    assert case.least_bytes == 9 * 300 + 40 * 300 + 4 * 40 + 4 * 9 * 40
