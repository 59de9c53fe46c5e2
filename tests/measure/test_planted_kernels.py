"""The verifier must call a wrong kernel wrong, for every layer and every pass."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from layermark.backends.kernel import Allowance
from layermark.backends.numpy import NumPy
from layermark.core.axes import Mode, Precision
from layermark.core.errors import Unsupported
from layermark.core.result import Status
from layermark.layers import examples, parse_layer
from tests.in_process import measure

PASSES = [(layer, mode) for layer in examples() for mode in layer.modes]


class Planted(NumPy):
    """The NumPy backend, with `fault(run, output)` in place of each call."""

    def __init__(self, fault=lambda run, output: run(), *, output=None, reads=lambda name, a: a):
        super().__init__()
        self.fault, self.output, self.reads = fault, output, reads

    def prepare(self, request):
        inputs = {name: self.reads(name, array) for name, array in request.inputs.items()}
        kernel = super().prepare(replace(request, inputs=inputs))
        array = kernel.outputs[self.output or next(iter(kernel.outputs))].array
        return replace(kernel, run=lambda: self.fault(kernel.run, array))


def zeros(run, output):
    run()
    output[...] = 0


def unwritten_tail(run, output):
    before = output.flat[-1]
    run()
    output.flat[-1] = before


def one_bad_element(run, output):
    run()
    values = output.astype(np.float64)
    at, step = output.size // 2, 0.75 * np.abs(values).max()
    output.flat[at] = values.flat[at] + (-step if values.flat[at] > step / 3 else step)


def accumulation_from_the_second_call():
    total = 0

    def fault(run, output):
        nonlocal total
        run()
        output += total
        total = output.copy()

    return fault


def beta_of_one(run, output):
    before = output.copy()
    run()
    output += before


# bf16 has the widest limits, and `forward` and `inference` seldom differ.
@pytest.mark.parametrize(
    ("layer", "mode", "precision"),
    [
        (layer, mode, precision)
        for layer, mode in PASSES
        for precision in (["f16"] if mode is Mode.INFERENCE else ["f32", "bf16"])
    ],
    ids=str,
)
def test_a_fault_in_any_output_is_wrong(layer, mode, precision):
    assert measure(Planted(), layer, mode, precision).status is Status.OK
    for output in layer.outputs(mode):
        faults = [zeros, unwritten_tail, one_bad_element, beta_of_one]
        if output not in layer.inputs(mode):
            faults.append(accumulation_from_the_second_call())
        for fault in faults:
            result = measure(Planted(fault, output=output), layer, mode, precision)
            assert (result.status, result.rounds) == (Status.WRONG, ()), (output, fault)
            assert result.error_ratio > 1
            assert result.reason.startswith(output)


def with_mantissa_of(dtype):
    """Rounds as `dtype` does, whatever its range."""

    def read(name, array):
        fraction, exponent = np.frexp(array.astype(np.float32))
        steps = 2 << ml_dtypes.finfo(dtype).nmant
        return np.ldexp(np.round(fraction * steps) / steps, exponent).astype(array.dtype)

    return read


def reads_and_writes_f32(layer, mode):
    """A cast from or to a narrow type has no bits for tf32 to lose."""
    sides = layer.inputs(mode), layer.outputs(mode)
    return all(any(s.dtype(Precision.F32) == np.float32 for s in side.values()) for side in sides)


@pytest.mark.parametrize(
    ("layer", "mode"), [p for p in PASSES if reads_and_writes_f32(*p)], ids=str
)
def test_f32_with_the_factors_of_tf32_is_wrong(layer, mode):
    assert measure(Planted(reads=with_mantissa_of(np.float16)), layer, mode).status is Status.WRONG


@pytest.mark.parametrize("mode", [mode for mode in Mode if mode is not Mode.BACKWARD])
@pytest.mark.parametrize(
    "layer",
    [
        "convolution n=4 c=512 h=14 w=14 num_output=16 kernel_size=3",
        "fully_connected n=8 c=25088 num_output=16",
    ],
)
@pytest.mark.parametrize(("precision", "lower"), [("f32", np.float16), ("f16", ml_dtypes.bfloat16)])
def test_a_long_sum_does_not_hide_a_lower_precision(layer, mode, precision, lower):
    assert measure(Planted(), layer, mode, precision).status is Status.OK
    result = measure(Planted(reads=with_mantissa_of(lower)), layer, mode, precision)
    assert result.status is Status.WRONG


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize(
    ("layer", "mode"),
    [(layer, m) for layer, m in PASSES if layer.kind == "convolution" and layer.window != (1, 1)],
    ids=str,
)
def test_a_flipped_filter_is_wrong(layer, mode, precision):
    def flips_the_gradient(run, output):
        run()
        output[...] = np.flip(output, (2, 3)).copy()

    backend = Planted(reads=lambda name, array: np.flip(array, (2, 3)) if name == "w" else array)
    if mode is Mode.BACKWARD_WEIGHTS:
        backend = Planted(flips_the_gradient)
    assert measure(backend, layer, mode, precision).status is Status.WRONG


@pytest.mark.parametrize("mode", ["forward", "backward_data"])
@pytest.mark.parametrize(
    ("asked", "computed"),
    [
        ("lrn", "lrn alpha=0"),
        ("lrn", "lrn local_size=3"),
        ("lrn", "lrn lrn_mode=within_channel"),
        ("activation activation_mode=clipped_relu", "activation"),
        ("softmax", "softmax softmax_mode=instance"),
        ("softmax softmax_mode=height", "softmax softmax_mode=width"),
        ("activation activation_mode=gelu", "activation activation_mode=gelu_tanh"),
        ("activation activation_mode=leaky_relu", "activation"),
        ("layernorm", "layernorm epsilon=0.001"),
        ("attention causal=true", "attention"),
        ("attention kv_length=9 causal=bottom_right", "attention kv_length=9 causal=true"),
        ("attention kv_length=7 causal=bottom_right", "attention kv_length=7"),
        ("attention causal=true window=4", "attention causal=true window=5"),
        ("attention causal=true window=4", "attention causal=true window=3"),
        ("pad pad=2 pad_mode=reflect", "pad pad=2 pad_mode=symmetric"),
        ("resize resize_mode=bilinear", "resize"),
        ("pooling kernel_size=2 pool_mode=l2", "pooling kernel_size=2 pool_mode=l2_sum"),
        ("batchnorm", "batchnorm epsilon=0.001"),
        ("dropout", "dropout dropout_probability=0"),
        (
            "pooling kernel_size=3 pad=1 pool_mode=avg",
            "pooling kernel_size=3 pad=1 pool_mode=avg_include_padding",
        ),
    ],
)
def test_a_kernel_for_a_similar_layer_is_wrong(asked, computed, mode):
    image = "n=3 c=8 h=6 w=5"

    class Mistaken(NumPy):
        def prepare(self, request):
            case = replace(request.case, layer=parse_layer(f"{computed} {image}"))
            return super().prepare(replace(request, case=case))

    assert measure(Mistaken(), f"{asked} {image}", mode).status is Status.WRONG


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize(("asked", "computed"), [("relu", "none"), ("relu6", "relu")])
def test_a_missing_activation_or_ceiling_is_wrong(asked, computed, precision):
    class Mistaken(NumPy):
        def prepare(self, request):
            case = replace(request.case, layer=replace(request.case.layer, fuse=computed))
            return super().prepare(replace(request, case=case))

    layer = f"convolution n=1 c=4 h=5 w=5 num_output=4 kernel_size=3 fuse={asked}"
    assert measure(Mistaken(), layer, precision=precision).status is Status.WRONG


@pytest.mark.parametrize(
    ("traits", "status"),
    [
        ({"implementation": "winograd_nonfused"}, Status.WRONG),
        ({"allowance": Allowance.WINOGRAD_LARGE_TILES}, Status.OK),
    ],
)
def test_an_allowance_is_declared_and_never_earned_by_a_name(traits, status):
    def four_times_the_limit(run, output):
        run()
        output *= 1 + 4 * 2 * (1 + 6) * 2.0**-24  # the sums have 36 terms

    class Declaring(Planted):
        def prepare(self, request):
            if request.rejected:
                raise Unsupported("there is no other kernel")
            return replace(super().prepare(request), **traits)

    layer = "convolution n=1 c=4 h=5 w=5 num_output=4 kernel_size=3"
    assert measure(Declaring(four_times_the_limit), layer).status is status


def test_calls_that_differ_within_the_tolerance_are_not_deterministic():
    def one_step_up(run, output):
        run()
        output[...] = np.nextafter(output, 1)

    layer, faults = "softmax n=2 c=9", [one_step_up]
    steady = measure(Planted(), layer)
    unsteady = Planted(lambda run, output: faults.pop()(run, output) if faults else run())
    assert (steady.deterministic, measure(unsteady, layer).deterministic) == (True, False)
    assert steady.then(measure(Planted(one_step_up), layer, earlier=steady)).deterministic is False


def test_one_bad_element_is_found_and_placed_in_a_case_that_is_checked_in_pieces():
    def fault(run, output):
        run()
        output[6, 63, 55, 54] += 1e-3

    layer = "convolution n=8 c=8 h=56 w=56 num_output=64 kernel_size=3 pad=1"
    assert measure(Planted(fault), layer).reason.startswith("y[6, 63, 55, 54] is ")


def test_a_later_round_is_verified_too():
    first = measure(Planted(), "softmax n=2 c=9")
    assert measure(Planted(), "softmax n=2 c=9", earlier=first).status is Status.OK
    assert measure(Planted(zeros), "softmax n=2 c=9", earlier=first).status is Status.WRONG


def test_a_kernel_without_one_of_its_outputs_is_wrong():
    class Forgetful(NumPy):
        def prepare(self, request):
            kernel = super().prepare(request)
            return replace(kernel, outputs={"dx": kernel.outputs["dx"]})

    result = measure(Forgetful(), "batchnorm n=4 c=3", "backward_data")
    assert (result.status, result.reason) == (Status.WRONG, "the kernel has no output dscale")


@pytest.mark.parametrize(("drawn", "status"), [(0.5, Status.OK), (0.45, Status.WRONG)])
def test_a_drawn_mask_must_keep_its_share(drawn, status):
    class Drawing(NumPy):
        def prepare(self, request):
            masks = {"mask": np.random.default_rng(1).random((100, 100, 1, 1)) < drawn}
            kernel = super().prepare(replace(request, inputs=request.inputs | masks))
            return replace(kernel, drawn_masks=lambda: masks)

    result = measure(Drawing(), "dropout n=100 c=100")
    assert (result.status, "no_rng" in result.flags) == (status, False)


def test_a_wrong_kernel_gives_way_to_the_next_that_the_backend_has():
    class Searching(NumPy):
        def prepare(self, request):
            kernel = super().prepare(request)
            quick = replace(kernel, run=lambda: None, implementation="quick")
            return kernel if request.rejected else quick

    result = measure(Searching(), "lrn n=2 c=9")
    assert (result.status, result.implementation) == (Status.OK, "reference")
    assert result.reason.startswith("quick was wrong")
    assert "faster_was_wrong" in result.flags


def test_a_kernel_that_was_wrong_once_gets_no_second_chance():
    faults = [zeros]
    backend = Planted(lambda run, output: faults.pop()(run, output) if faults else run())
    assert measure(backend, "lrn n=2 c=9").status is Status.WRONG
