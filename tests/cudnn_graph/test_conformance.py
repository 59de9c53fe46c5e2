"""The backend end to end, on the double."""

import inspect

import pytest

from layermark.backends.cudnn_graph import _bench, _plans, attention, convolution
from layermark.backends.cudnn_graph._graph import Member, View, op
from layermark.backends.kernel import Allowance
from layermark.core.result import Status
from tests.cuda.test_search import allowances
from tests.cudnn_graph import double
from tests.cudnn_graph.refusals import LAYERS, cudnn_graph_refusal
from tests.in_process import assert_conforms, measure

PLAIN = "convolution n=2 c=4 h=7 w=6 num_output=4 kernel_size=3"
TRANSPOSED = f"{PLAIN} stride=2 conv_mode=transpose"
PRODUCT = "fully_connected n=3 c=4 h=2 w=5 num_output=6 bias=true"


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_it_conforms(doubled, layer):
    assert_conforms(doubled, layer, cudnn_graph_refusal)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("layer", "mode", "name"),
    [
        (f"{PLAIN} bias=true", "forward", "eng7_k2=1"),
        (f"{PLAIN} bias=true", "forward", "eng7_k2=1+bias"),
        (f"{PLAIN} bias=true", "backward_weights", "eng0+db"),
        (f"{PLAIN} fuse=relu6", "forward", "eng4:winograd_nonfused"),
        (PRODUCT, "forward", "eng0"),
        (PRODUCT, "forward", "eng0+bias"),
        (PRODUCT, "forward", "matmul:eng7_k2=1"),
        (PRODUCT, "backward_data", "eng0"),
        (PRODUCT, "backward_data", "matmul:eng7_k2=1"),
        (PRODUCT, "backward_weights", "eng0+db"),
        (PRODUCT, "backward_weights", "matmul:eng7_k2=1+db"),
    ],
)
def test_each_form_is_right_and_not_only_the_winner(doubled, layer, mode, name, layout):
    result = measure(doubled, layer, mode, "tf32", layout, algorithm=name)
    assert (result.status, result.implementation) == (Status.OK, name), result.reason


@pytest.mark.parametrize("bias", ["true", "false"])
@pytest.mark.parametrize(
    ("layer", "name"), [(PLAIN, "generated:eng7_k2=1"), (TRANSPOSED, "eng7_k2=1")]
)
def test_a_generated_fusion_needs_channels_last(doubled, layer, name, bias):
    case = (f"{layer} bias={bias} fuse=relu6", "forward", "f16")
    assert measure(doubled, *case, "nhwc", algorithm=name).status is Status.OK
    assert measure(doubled, *case, "nchw", algorithm=name).status is Status.UNSUPPORTED


@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_a_matmul_in_a_network_needs_its_neighbours_in_nchw(doubled, mode):
    case = ("network bypass n=2 c=3 h=4 w=5 | matmul num_output=6 | activation", mode, "f16")
    assert measure(doubled, *case, "nchw").status is Status.OK
    refused = measure(doubled, *case, "nhwc")
    assert (refused.status, "converts no layouts" in refused.reason) == (Status.UNSUPPORTED, True)


def test_a_cuda_graph_can_hold_a_kernel(doubled, machine):
    result = measure(doubled, PRODUCT, "backward_weights", timed=True, cache="hot")
    assert result.status is Status.OK
    assert "graph" in machine.queued


def test_a_refusal_says_what_cudnn_lacks(doubled):
    layer = f"{TRANSPOSED} fuse=relu"
    assert "no engine for conv_dgrad + relu on these" in measure(doubled, layer).reason
    assert "that keeps to f32" in measure(doubled, layer, layout="nhwc").reason


@pytest.mark.parametrize(
    ("precision", "options", "name", "workspace"),
    [
        ("f32", {}, "eng2_k2=0", 0),
        ("f16", {}, "eng7_k2=1", 256),  # the fastest sums in f16
        ("f16", {"workspace_limit": 255}, "eng0", 0),
        ("f32", {"algorithm": "heuristic"}, "eng4:winograd_nonfused", 512),
        ("tf32", {"algorithm": "heuristic"}, "eng7_k2=1", 256),
        ("tf32", {"algorithm": "eng7"}, "eng7_k2=1", 256),
    ],
)
def test_what_is_chosen(doubled, precision, options, name, workspace):
    result = measure(doubled, PLAIN, precision=precision, **options)
    assert (result.implementation, result.workspace_bytes) == (name, workspace)
    assert (result.status, result.reason) == (Status.OK, "")


def test_the_numerical_notes_decide_what_winograd_is_allowed(doubled, monkeypatch):
    assert allowances(doubled, PLAIN) == {"eng4:winograd_nonfused": Allowance.WINOGRAD_LARGE_TILES}
    larger = double.ENGINES[1]._replace(notes=("WINOGRAD_TILE_13x13",))
    monkeypatch.setattr(double, "ENGINES", (larger, double.ENGINES[-1]))
    assert measure(doubled, PLAIN).implementation == "eng0"
    result = measure(doubled, PLAIN, algorithm="eng4")
    assert (result.status, "13x13 tiles" in result.reason) == (Status.UNSUPPORTED, True)


def test_the_bias_gradient_keeps_to_the_workspace_limit_too(doubled):
    case = (f"{PLAIN} bias=true", "backward_weights", "f16")
    assert measure(doubled, *case, algorithm="eng0").workspace_bytes == 256
    limited = measure(doubled, *case, workspace_limit=0)
    assert (limited.status, limited.workspace_bytes) == (Status.OK, 0)


@pytest.mark.parametrize(
    ("method", "words", "status"),
    [
        ("build_plan_at_index", "NOT_SUPPORTED_SHAPE", Status.UNSUPPORTED),
        ("build_plan_at_index", "INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", Status.OUT_OF_MEMORY),
        ("execute_plan_at_index", "NOT_SUPPORTED_BAD_LAUNCH_PARAM", Status.UNSUPPORTED),
        ("execute_plan_at_index", "INTERNAL_ERROR_HOST_ALLOCATION_FAILED", Status.OUT_OF_MEMORY),
    ],
)
def test_a_plan_that_refuses_late_leaves_the_race(doubled, monkeypatch, method, words, status):
    honest = getattr(double.Graph, method)

    def refusing(self, *arguments):
        honest(self, *arguments)
        builds = len(arguments) == 1
        if self.get_plan_name_at_index(arguments[0 if builds else 2]) == "eng2_k2=0":
            raise (self._refusal if builds else RuntimeError)(f"and code: CUDNN_STATUS_{words}")

    monkeypatch.setattr(double.Graph, method, refusing)
    assert measure(doubled, PLAIN).implementation == "eng4:winograd_nonfused"
    named = measure(doubled, PLAIN, algorithm="eng2")
    assert named.status is status
    assert words in named.reason


@pytest.mark.parametrize("when", ["listed", "built"])
@pytest.mark.parametrize(
    "status", ["INTERNAL_ERROR_COMPILATION_FAILED", "NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER"]
)
def test_a_plan_that_fails_to_build_is_a_fault_and_no_refusal(doubled, monkeypatch, status, when):
    honest = double.Graph.build_plan_at_index

    def failing(self, index):
        if when == "built":
            honest(self, index)
        if self.get_plan_name_at_index(index) == "eng2_k2=0":
            raise self._refusal(f"Finalize Descriptor Failed cudnn_status: CUDNN_STATUS_{status}")
        honest(self, index)

    monkeypatch.setattr(double.Graph, "build_plan_at_index", failing)
    assert measure(doubled, PLAIN).flags == ("another_failed",)
    with pytest.raises(RuntimeError, match=f"cannot build eng2_k2=0.*{status}"):
        measure(doubled, PLAIN, algorithm="eng2")


def test_a_missing_part_of_cudnn_is_not_taken_for_a_case_with_no_engine(doubled, monkeypatch):
    def failing(self, modes):
        reasons = ("NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE", "NOT_SUPPORTED_LAYOUT")
        raise self._refusal("".join(f"Warning: CUDNN_STATUS_{each}; " for each in reasons))

    monkeypatch.setattr(double.Graph, "create_execution_plans", failing)
    with pytest.raises(RuntimeError, match="SUBLIBRARY_UNAVAILABLE"):
        measure(doubled, PLAIN)


def test_a_plan_that_fails_to_launch_leaves_the_race_and_a_flag(doubled, monkeypatch):
    honest = double.Graph.execute_plan_at_index

    def failing(self, pointers, workspace, index, handle):
        if self.get_plan_name_at_index(index) == "eng2_k2=0":
            raise RuntimeError("and code: CUDNN_STATUS_EXECUTION_FAILED")
        honest(self, pointers, workspace, index, handle)

    monkeypatch.setattr(double.Graph, "execute_plan_at_index", failing)
    result = measure(doubled, PLAIN)
    assert (result.implementation, result.flags) == ("eng4:winograd_nonfused", ("another_failed",))
    with pytest.raises(RuntimeError, match="EXECUTION_FAILED"):
        measure(doubled, PLAIN, algorithm="eng2")


def test_a_fault_of_every_launch_is_an_error(doubled, monkeypatch):
    def fail(*_):
        raise RuntimeError("CUDNN_STATUS_NOT_SUPPORTED earlier, and code: CUDNN_STATUS_BAD_PARAM")

    monkeypatch.setattr(double.Graph, "execute_plan_at_index", fail)
    with pytest.raises(RuntimeError, match="BAD_PARAM"):
        measure(doubled, PLAIN)


def setting(module=convolution, **changes):
    def operation(method, *operands, **settings):
        return op(method, *operands, **settings | changes)

    return module, "op", operation


MISTAKES = {
    "strides of NCHW": (
        PLAIN,
        (View, "of", lambda name, shape, _: View(name, shape, (0, 1, 2, 3))),
    ),
    "padding at the wrong end": (
        f"{PLAIN} pad_h_end=1",
        setting(pre_padding=[1, 0], post_padding=[0, 0]),
    ),
    "a flipped filter": (
        PLAIN,
        setting(convolution_mode=Member("convolution_mode", "CONVOLUTION")),
    ),
    "no ceiling": (
        f"{PLAIN} fuse=relu6",
        (convolution, "_ACTIVATIONS", {"relu6": op("relu")}),
    ),
    "a bias that is not zero": (f"{PLAIN} fuse=relu", (_bench, "_CONSTANTS", {"zeros": 1})),
    "tensor cores in f32": (PLAIN, (_plans._Heuristics, "barred", [])),
}


@pytest.mark.parametrize(("layer", "mistake"), MISTAKES.values(), ids=MISTAKES)
def test_a_planted_mistake_comes_out_wrong(doubled, monkeypatch, layer, mistake):
    case = {"layout": "nhwc", "algorithm": "heuristic"}
    assert measure(doubled, layer, **case).status is Status.OK
    monkeypatch.setattr(*mistake)
    assert measure(doubled, layer, **case).status is Status.WRONG


@pytest.mark.parametrize(
    ("keys", "mistake"),
    [
        ("causal=true", {"diagonal_band_right_bound": None}),
        ("causal=true", {"attn_scale": 1.0}),
        ("causal=true window=4", {"diagonal_band_left_bound": 5}),
        (
            "causal=bottom_right kv_length=12",
            {"diagonal_alignment": Member("diagonal_alignment", "TOP_LEFT")},
        ),
        ("mask=true", {"bias": None}),
    ],
)
def test_a_planted_mistake_in_attention_comes_out_wrong(doubled, monkeypatch, keys, mistake):
    monkeypatch.setattr(*setting(attention, **mistake))
    assert measure(doubled, f"attention n=2 h=9 w=16 {keys}", "forward", "f16").status == "wrong"


def test_the_frontend_refuses_a_mask_beside_a_band_from_the_bottom_right(doubled):
    layer = "attention n=2 h=9 w=16 kv_length=12 causal=bottom_right mask=true"
    result = measure(doubled, layer, "inference", "f16")
    assert (result.status, "is_bias=False" in result.reason) == (Status.UNSUPPORTED, True)


@pytest.mark.parametrize("layer", ["attention n=2 h=9 w=16", "layernorm n=3 c=16"])
def test_a_backward_pass_needs_its_forward_pass_run_first(doubled, monkeypatch, layer):
    honest = _bench.GraphBench._build
    monkeypatch.setattr(
        _bench.GraphBench, "_build", lambda s, name, _, *r: honest(s, name, None, *r)
    )
    assert measure(doubled, layer, "backward_data", "f16").status is Status.WRONG


def test_the_copies_in_a_rotation_share_their_plans(doubled, monkeypatch):
    listed, honest = [], _bench.list_plans
    monkeypatch.setattr(_bench, "list_plans", lambda *given: listed.append(given) or honest(*given))
    monkeypatch.setattr("layermark.measure.rotation._MOST_COPIES", 3)
    result = measure(
        doubled, "fully_connected n=1 c=256 num_output=128", "inference", "f16", timed=True
    )
    assert (result.status, "rotated" in result.flags) == (Status.OK, True)
    assert len(listed) == 2  # once as a matrix product, and once as a convolution


def test_the_double_offers_only_what_the_frontend_has(deviceless):
    cudnn = deviceless.frontend.cudnn
    real = cudnn._compiled_module.pygraph
    assert {name for name in vars(double.Graph) if not name.startswith("_")} <= set(dir(real))
    ours, theirs = (
        list(inspect.signature(each.execute_plan_at_index).parameters)
        for each in (double.Graph, real)
    )
    assert ours == theirs[: len(ours)]
    notes = {note for engine in double.ENGINES for note in engine.notes}
    assert notes <= set(cudnn.numerical_note.__members__)
