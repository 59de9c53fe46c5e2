"""What a kernel is given, what it may return, and what it is told when it is wrong."""

import re

import pytest

from layermark.backends.kernel import KernelError
from layermark.config.axes import PARSERS
from layermark.config.contenders import split_contenders
from layermark.core.errors import BadInput
from layermark.core.result import Status
from layermark.layers import KINDS, layer_type
from layermark.pipeline.direct import BenchRequest
from layermark.pipeline.starter import starter
from layermark.store.records import from_contender, to_contender
from tests.function.loading import load, trial, written

RELU, PRODUCT = "activation n=3 c=5 h=4 w=7", "fully_connected n=6 c=8 num_output=8"
CONVOLUTION = "convolution n=1 c=2 h=6 w=9 num_output=3 kernel_size=3 pad=1 stride_w=2"


@pytest.fixture
def run(tmp_path):
    return lambda source, *case, name="kernel": trial(load(written(tmp_path, source, name)), *case)


def test_parameters_are_filled_by_name(run):
    source = """
        def kernel(mode, x, w, b, dy, w_, h, pad, stride, stride_w, conv_mode):
            keys = w_, h, pad, stride, stride_w, conv_mode
            raise NotImplementedError(repr((mode, x.shape, x.strides, w.shape, b, dy, *keys)))
    """
    result = run(source, CONVOLUTION, "forward", "f32", "nhwc")
    tensors = (1, 2, 6, 9), (432, 4, 72, 8), (3, 2, 3, 3), None, None
    assert result.status is Status.UNSUPPORTED
    assert result.reason == repr(("forward", *tensors, 9, 6, 1, (1, 2), 2, "cross_correlation"))


@pytest.mark.parametrize(
    "source",
    [
        "def kernel(x, /): return np.maximum(x, 0)",
        "def kernel(x): return {'y': np.maximum(x, 0)}",
        "def kernel(x, y): np.maximum(x, 0, out=y)",
        "def kernel(x, y): return np.maximum(x, 0, out=y)",
        "def kernel(x): return lambda: np.maximum(x, 0)",
        "def kernel(x, y): return lambda x, y: np.maximum(x, 0, out=y)",
        "from functools import partial\nkernel = partial(lambda x, low: x.clip(low), low=0)",
    ],
)
def test_each_way_of_giving_the_output(run, source):
    result = run(source, RELU, "forward", "f32", "nhwc")
    assert (result.status, result.reason, result.implementation) == (Status.OK, "", "kernel")
    assert "reorders" not in result.flags


def test_an_output_in_another_layout_pays_for_its_copy(run):
    result = run("def kernel(x): return np.maximum(x, 0).copy('C')", RELU, "forward", "f32", "nhwc")
    assert (result.status, "reorders" in result.flags) == (Status.OK, True)


def test_axes_of_length_one_may_be_left_out_of_an_output(run):
    assert run("def kernel(x, w): return x[..., 0, 0] @ w.reshape(8, 8).T", PRODUCT).status == "ok"


@pytest.mark.parametrize(
    ("definition", "case", "reason"),
    [
        ("kernel(x)", (RELU, "backward_data"), "does not take dy"),
        ("kernel(x, dy)", (RELU, "forward"), "needs dy"),
        ("kernel(x, w, b)", (PRODUCT,), "b=None would serve it"),
        ("kernel(x, stride)", (RELU,), "'stride' is not a tensor or a key of activation"),
        ("softmax(x)", (RELU,), "is for the layer type softmax"),
        ("kernel(x)", (RELU, "forward", "f32", "nc1hwc0"), "blocked layout"),
        ("kernel(x)", (RELU, "forward", "tf32"), "no tf32"),
        ("kernel(x)", ("network activation c=3 | activation",), "not as a network"),
    ],
)
def test_a_case_that_it_does_not_serve_is_never_called(run, definition, case, reason):
    result = run(f"def {definition}: 1 / 0", *case, name=definition.partition("(")[0])
    assert (result.status, reason in result.reason) == (Status.UNSUPPORTED, True), result.reason


@pytest.mark.parametrize(
    ("body", "layer", "words"),
    [
        ("y[:, :992] = x[:, :992]", "bypass n=8 c=1000", "tail is not written: only y[:, 992:]"),
        ("y.flat[:96] = x.flat[:96]", "bypass n=3 c=5 h=7 w=1", "only the last 9 elements"),
        ("y[...] = x.swapaxes(2, 3)", "bypass n=2 c=3 h=5 w=5", "transposed"),
        ("return x.swapaxes(2, 3).copy()", "bypass n=2 c=3 h=4 w=5", "it looks transposed"),
        ("y[...] = 2 * x", "bypass n=2 c=3", "every value is 2 times"),
        ("y[...] = x; y[1, 1] = 9", "bypass n=4 c=3", "y[1, 1, 0, 0] is 9, not"),
        (
            "y[...] = x.clip(0)",
            "activation n=2 c=9 activation_mode=tanh",
            "not take activation_mode=tanh",
        ),
        ("return x.astype(float)", "bypass n=2 c=3", "y is float64"),
        ("return x + 0, x + 0", "bypass n=2 c=3", "those elements are not written"),
        ("return {'out': x + 0}", "bypass n=2 c=3", "returns 'out'; this pass has y"),
    ],
)
def test_a_wrong_result_names_its_likely_cause(run, body, layer, words):
    result = run(f"def kernel(x, y): {body}", layer)
    assert (result.status, words in result.reason) == (Status.WRONG, True), result.reason


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ("w.reshape(8, 8)", "w is read transposed"),
        ("w.reshape(8, 8).T.astype('bfloat16').astype('f')", "than f32, such as bf16"),
    ],
)
def test_a_wrong_product_names_its_likely_cause(run, weights, words):
    source = f"import ml_dtypes\ndef kernel(x, w): return x[..., 0, 0] @ {weights}"
    assert words in run(source, PRODUCT).reason


def test_several_outputs_are_returned_by_name(run):
    assert (
        "a dict with y, y1"
        in run("def kernel(x): return x + 0, x + 0", "split n=2 c=32 h=3 w=5").reason
    )


def test_an_exception_has_only_the_kernels_own_frames(run):
    with pytest.raises(KernelError, match=r"ZeroDivisionError.*\(mine.py, line 2\)") as raised:
        run("def helper(): 1 / 0\ndef kernel(x): helper()", RELU)
    assert re.findall(r"in (\w+)\n", raised.value.traceback) == ["kernel", "helper"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module\ndef kernel(x): 0", r"line 2: cannot be imported: ModuleNotFound"),
        ("raise SystemExit(3)", "cannot be imported: SystemExit: 3"),
        ("def kernel(x:", "line 2: is not valid Python"),
        ("def kernal(x): 0", "has no function 'kernel'; did you mean 'kernal'"),
        ("kernel = lambda x, temperature: 0", "'temperature' is not a tensor or a key of"),
    ],
)
def test_a_faulty_file_is_bad_input(tmp_path, source, message):
    with pytest.raises(BadInput, match=message):
        load(written(tmp_path, source))


def test_a_parameter_must_fit_one_of_the_layers(tmp_path):
    flags = {"backend": [written(tmp_path, "def kernel(x, stride): 0")]}
    assert BenchRequest([RELU, CONVOLUTION], flags).matrix()
    with pytest.raises(BadInput, match=r"line 2: .*'stride' .* which has x, dy, y, dx, n, c"):
        BenchRequest([RELU], flags).matrix()


@pytest.mark.parametrize(
    ("source", "keys", "device"),
    [
        ("import cupy as cp\ndef kernel(x: cp.ndarray): 0", "", "gpu"),
        ("def kernel(x): 0", " arrays=cupy", "gpu"),
        ("from torch import Tensor\ndef kernel(x: Tensor): 0", "", "cpu"),
    ],
)
def test_a_kernel_is_planned_without_running_its_file(tmp_path, source, keys, device):
    text = written(tmp_path, f"raise SystemExit\n{source}") + keys
    (run, _) = BenchRequest([RELU], {"backend": [text]}).matrix()
    assert (run.options.device, run.backend, run.contender.name) == (device, "function", text)
    assert to_contender(from_contender(run.contender)) == run.contender


def test_an_edit_makes_another_contender_and_stops_a_run_that_is_under_way(tmp_path):
    (folder := tmp_path / "it's a folder").mkdir()
    before = PARSERS["backends"](written(folder, "def kernel(x): 1"))
    after = PARSERS["backends"](written(folder, "def kernel(x): 2"))
    assert (before.name == after.name, before.id == after.id) == (True, False)
    assert PARSERS["backends"](after.text) == after
    with pytest.raises(BadInput, match="was edited during the run"):
        type(load(after.text))(before)


def test_a_flag_is_split_before_a_kernel():
    assert split_contenders("torch threads=1,a/b.py:f") == ["torch threads=1", "a/b.py:f"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_starter_imports_nothing_of_ours(kind):
    assert not re.search(r"(import|from) layermark", starter(layer_type(kind)))
