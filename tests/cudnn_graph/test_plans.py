"""The real frontend and the real cuDNN, planning for an H100 that is not there."""

import csv
import random
import re
from contextlib import ExitStack, suppress
from itertools import cycle, product

import pytest

from layermark.backends.kernel import Request
from layermark.backends.search import admitted
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options
from layermark.core.errors import BadInput
from layermark.layers import examples, parse_layer
from tests.cudnn_graph.listing import FLOATS, RESNET, forms, plans

PASSES = (
    ("", Mode.FORWARD),
    ("", Mode.BACKWARD_DATA),
    ("", Mode.BACKWARD_WEIGHTS),
    ("bias=true fuse=relu", Mode.FORWARD),
    ("bias=true fuse=relu6", Mode.INFERENCE),
)
FORMATS = tuple(product(FLOATS, (Layout.NCHW, Layout.NHWC)))
SHAPES_EACH = 2  # of each source, for each pass in each format


@pytest.fixture(autouse=True)
def driver_is_not_missed(monkeypatch):
    """There is no driver here, so cuDNN has only its precompiled engines, and says so."""
    monkeypatch.setattr("layermark.backends.cudnn_graph._plans.is_broken_installation", lambda _: 0)


def deepbench_layers(test_data):
    with (test_data / "deepbench/deepbench_conv.csv").open() as table:
        rows = list(csv.DictReader(table))
    random.Random(0).shuffle(rows)
    keys = (
        "n={n} c={c} h={h} w={w} num_output={k} kernel_size_h={filter_h} kernel_size_w={filter_w} "
        "pad_h={pad_h} pad_w={pad_w} stride_h={stride_h} stride_w={stride_w}"
    )
    return [f"convolution {keys.format(**row)}" for row in rows]


def random_layers():
    draw = random.Random(0)
    while True:
        groups = draw.choice((1, 1, 1, 2, 3, 32))
        keys = {"n": draw.randint(1, 40), "groups": groups}
        keys |= {key: groups * draw.choice((1, 3, 8, 21)) for key in ("c", "num_output")}
        keys["conv_mode"] = draw.choice(("cross_correlation", "convolution"))
        for axis in draw.choice(("hw", "hw", "dhw")):
            keys[axis] = draw.randint(1, 12 if axis == "d" else 90)
            keys[f"kernel_size_{axis}"] = draw.randint(1, 7)
            keys |= {f"stride_{axis}": draw.randint(1, 3), f"dilation_{axis}": draw.randint(1, 2)}
            keys |= {f"pad_{axis}{end}": draw.randint(0, 3) for end in ("", "_end")}
        with suppress(BadInput):
            yield str(parse_layer("convolution " + " ".join(f"{k}={v}" for k, v in keys.items())))


@pytest.fixture(scope="module")
def sample(test_data):
    """Other shapes for each pass in each format."""
    sources = (cycle(deepbench_layers(test_data)), random_layers())
    return {
        cell: [next(source) for source in sources for _ in range(SHAPES_EACH)]
        for cell in product(PASSES, FORMATS)
    }


def built_with(backend, graph, precision, note, tags):
    """Those of `tags` that the frontend still builds when told to keep only plans with `note`."""
    cudnn, lowered = backend.frontend.cudnn, backend.frontend.lower(graph, precision)
    lowered.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.B, cudnn.heur_mode.FALLBACK])
    lowered.select_numeric_notes([getattr(cudnn.numerical_note, note)])
    found = set()
    for index in range(lowered.get_execution_plan_count()):
        if (tag := lowered.get_plan_name_at_index(index)) in tags:
            with suppress(cudnn.cudnnGraphNotSupportedError):
                lowered.build_plan_at_index(index)
                found.add(tag)
    return found


def assert_planned(backend, case):
    """cuDNN checks that the shapes agree. It has to build a plan of some form, and its sequel."""
    for form in forms(case):
        steps = [plans(backend, g, case.precision) for g in (form.graph, form.sequel) if g]
        if all(steps):
            break
    assert all(steps), case.layer
    for plan in (*steps[0], *(sequel[0] for sequel in steps[1:])):
        assert plan.build() == plan.workspace_bytes, (case.layer, plan.tag)
        assert re.fullmatch(r"\w[\w:+.#= -]{0,99}", form.name.format(plan.name))
    tags = {plan.tag for plan in steps[0]}
    if case.precision is Precision.F32:
        for note in ("TENSOR_CORE", "DOWN_CONVERT_INPUTS"):
            assert not built_with(backend, form.graph, case.precision, note, tags), case.layer


@pytest.mark.parametrize(("precision", "layout"), FORMATS)
@pytest.mark.parametrize(("keys", "mode"), PASSES)
def test_plans_are_built(deviceless, sample, keys, mode, precision, layout):
    for layer in sample[(keys, mode), (precision, layout)]:
        assert_planned(deviceless, Case(parse_layer(f"{layer} {keys}"), mode, precision, layout))


def test_cudnn_refuses_shapes_that_disagree(deviceless):
    (form,) = forms(Case(parse_layer(RESNET), Mode.FORWARD))
    (operation,), (y,) = form.graph.operations, form.graph.results
    narrower = operation.into(y._replace(shape=(2, 64, 28, 27)))
    with pytest.raises(RuntimeError, match="BAD_PARAM"):
        plans(deviceless, narrower, Precision.F32)


@pytest.mark.parametrize("layout", [Layout.NCHW, Layout.NHWC])
@pytest.mark.parametrize(("keys", "mode"), PASSES[:4])
def test_tf32_has_the_plans_of_f32_and_those_on_tensor_cores(deviceless, keys, mode, layout):
    (form,) = forms(Case(parse_layer(f"{RESNET} {keys}"), mode, layout=layout))
    strict, loose = (
        {plan.tag for plan in plans(deviceless, form.graph, precision)}
        for precision in (Precision.F32, Precision.TF32)
    )
    assert strict < loose
    assert loose - strict == built_with(
        deviceless, form.graph, Precision.TF32, "TENSOR_CORE", loose
    )


@pytest.mark.parametrize(
    ("precision", "note"),
    [(Precision.TF32, "TENSOR_CORE"), (Precision.F16, "REDUCED_PRECISION_REDUCTION")],
)
def test_the_bias_gradient_is_summed_in_f32(deviceless, precision, note):
    (form,) = forms(Case(parse_layer(f"{RESNET} bias=true"), Mode.BACKWARD_WEIGHTS))
    tags = {plan.tag for plan in plans(deviceless, form.sequel, precision)}
    assert tags
    assert not built_with(deviceless, form.sequel, precision, note, tags)


def test_the_notes_tell_which_plans_are_deterministic(deviceless):
    (form,) = forms(Case(parse_layer(RESNET), Mode.BACKWARD_WEIGHTS))
    listed = {plan.tag: plan for plan in plans(deviceless, form.graph, Precision.F32)}
    noted = built_with(deviceless, form.graph, Precision.F32, "NONDETERMINISTIC", listed)
    assert noted
    assert noted == {tag for tag, plan in listed.items() if not plan.is_deterministic}


def offer(backend, case, cleanup, pinned=None):
    request = Request(case, Options("gpu", "cold"), {}, cleanup, pinned)
    return admitted(backend.candidates(request), request)


def test_every_plan_is_offered_once_and_those_of_heuristic_a_first(deviceless):
    case, cudnn = Case(parse_layer(RESNET), Mode.FORWARD, Precision.F16), deviceless.frontend.cudnn
    told = []
    for heuristic in (cudnn.heur_mode.A, cudnn.heur_mode.B, cudnn.heur_mode.FALLBACK):
        lowered = deviceless.frontend.lower(forms(case)[0].graph, case.precision)
        lowered.create_execution_plans([heuristic])
        told += map(lowered.get_plan_name_at_index, range(lowered.get_execution_plan_count()))
    with ExitStack() as cleanup:
        offered = offer(deviceless, case, cleanup)
    assert len(offered) > 20
    assert [each.implementation for each in offered] == list(dict.fromkeys(told))
    assert all(re.fullmatch(r"eng\d+", each.algorithm) for each in offered)


@pytest.mark.parametrize(
    "layer", [e for e in examples() if Precision.INT8 in e.precisions][::3], ids=str
)
def test_a_pinned_name_is_found_again(deviceless, layer):
    case = Case(layer, layer.modes[-1], Precision.BF16, Layout.NHWC)
    with ExitStack() as cleanup:
        names = [each.implementation for each in offer(deviceless, case, cleanup)]
        assert len(set(map(str.lower, names))) == len(names)
        (found,) = offer(deviceless, case, cleanup, pinned=names[-1])
        assert found.build(cleanup).implementation == names[-1]
