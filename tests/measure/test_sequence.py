"""A network as one sequence: what is shared, and the mistakes that must show."""

from dataclasses import replace

import pytest

from layermark.backends.numpy import NumPy
from layermark.core.axes import Mode
from layermark.core.result import Status
from layermark.devices.base import in_turn
from layermark.layers import network_examples
from layermark.measure import sequence
from tests.in_process import measure

CHAIN = "network fully_connected n=4 c=9 num_output=8 | activation | softmax"
DEEP = (
    "network bypass n=4 c=64" + " | fully_connected num_output=64 | activation" * 24 + " | softmax"
)
MODES = ["forward", "backward"]


class Edited(NumPy):
    """With `edit(prepare, request)` in place of preparing the activation."""

    def __init__(self, edit):
        super().__init__()
        self.edit = edit

    def prepare(self, request):
        if request.case.layer.kind == "activation":
            return self.edit(super().prepare, request)
        return super().prepare(request)


@pytest.mark.parametrize("mode", MODES)
def test_a_step_that_reads_a_buffer_of_its_own_is_wrong(mode):
    backend = Edited(lambda prepare, request: prepare(replace(request, shared={})))
    assert measure(NumPy(), CHAIN, mode).status is Status.OK
    assert measure(backend, CHAIN, mode).status is Status.WRONG


@pytest.mark.parametrize("mode", MODES)
def test_a_wrong_step_is_named(mode):
    backend = Edited(lambda prepare, request: replace(prepare(request), run=lambda: None))
    result = measure(backend, CHAIN, mode)
    assert (result.status, result.reason[:19]) == (Status.WRONG, "step 2, activation ")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [(0, 2), (1, 2), (0, 1), (1, 0, 2)])
def test_a_timed_sequence_that_skips_or_swaps_a_step_is_wrong(monkeypatch, mode, order):
    monkeypatch.setattr(sequence, "in_turn", lambda *runs: in_turn(*(runs[at] for at in order)))
    result = measure(NumPy(), "network bypass n=4 c=9 | activation | softmax", mode)
    assert (result.status, "in the sequence" in result.reason) == (Status.WRONG, True)


def test_a_step_that_the_library_lacks_is_named(onednn):
    result = measure(onednn, f"{CHAIN} softmax_algo=fast")
    assert (result.status, result.reason[:16]) == (Status.UNSUPPORTED, "step 3, softmax ")


@pytest.mark.parametrize("mode", MODES)
def test_values_do_not_fade_in_a_deep_network(monkeypatch, mode):
    assert measure(NumPy(), DEEP, mode, "f16").status is Status.OK
    monkeypatch.setattr(sequence, "_MOST_GAIN", 1)
    assert "has faded" in measure(NumPy(), DEEP, mode, "f16").reason


@pytest.mark.parametrize("mode", MODES)
def test_a_later_round_runs_the_same_kernels(onednn, mode):
    network = network_examples()[0]
    first = measure(onednn, network, mode, layout="any")
    second = measure(onednn, network, mode, layout="any", earlier=first)
    assert (second.status, second.implementation) == (Status.OK, first.implementation)
    assert second.implementation.count(" | ") == len(network.steps(Mode(mode))) - 1


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("mode", MODES)
def test_onednn_converts_nothing_where_one_layout_is_asked_for(onednn, mode, layout):
    # Without its LRN, which in nchw has only a reference kernel and so is reordered by itself.
    network = str(network_examples()[0]).replace(" | lrn local_size=3", "")
    assert "reorders" not in measure(onednn, network, mode, layout=layout).flags


def test_onednn_converts_between_layouts_inside_the_timed_sequence(onednn):
    layer = "pooling n=2 c=5 h=4 w=6 kernel_size=1"
    alone = {layout: measure(onednn, layer, layout=layout) for layout in ("nhwc", "nchw")}
    names = (f"{result.implementation} {layout}" for layout, result in alone.items())
    mixed = replace(alone["nhwc"], implementation=" | ".join(names), verified=())
    result = measure(onednn, f"network {layer} | {layer}", layout="any", earlier=mixed)
    assert (result.status, "reorders" in result.flags) == (Status.OK, True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("keys", ["", "transpose_a=true", "transpose_b=true"])
def test_onednn_hands_a_matmul_row_major_matrices_even_square_ones(onednn, keys, layout, mode):
    network = f"network bypass n=2 c=3 h=4 w=4 | matmul num_output=4 {keys} | activation"
    result = measure(onednn, network, mode, layout=layout)
    assert (result.status, "reorders" in result.flags) == (Status.OK, layout == "nhwc")
