"""The real PyTorch on the CPU."""

from contextlib import ExitStack

import numpy as np
import pytest

from layermark.backends.kernel import Request
from layermark.core.axes import Mode
from layermark.core.case import Case, Options
from layermark.core.result import Status
from layermark.layers import examples, network_examples, parse_layer
from layermark.verify.inputs import make_inputs
from tests.in_process import assert_conforms, measure
from tests.torch_backend.refusals import torch_refusal

CONVOLUTION = "convolution n=2 c=4 h=7 w=6 num_output=8 kernel_size=3 bias=true"


@pytest.mark.parametrize("layer", [*examples(), *network_examples()], ids=str)
def test_it_conforms(on_cpu, layer):
    assert_conforms(on_cpu, layer, torch_refusal)


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [(Mode.BACKWARD_DATA, [True, False, False]), (Mode.BACKWARD_WEIGHTS, [False, True, True])],
)
def test_a_backward_pass_computes_its_own_gradients_alone(on_cpu, torch, mode, wanted):
    with ExitStack() as cleanup:
        request = Request(Case(parse_layer(CONVOLUTION), mode), Options("cpu", "hot"), {}, cleanup)
        kernel = on_cpu.prepare(request)
        with torch.profiler.profile(record_shapes=True) as profile:
            kernel.run()
    calls = {event.name: event for event in profile.events()}
    assert "aten::convolution" not in calls
    assert calls["aten::convolution_backward"].concrete_inputs[-1] == wanted


@pytest.mark.parametrize(
    ("layer", "layout", "name", "flags"),
    [
        ("split n=1 c=4 h=2 w=3", "nchw", "split+copy_", ()),  # or nothing would be timed
        (CONVOLUTION, "nhwc", "conv2d", ()),
        (CONVOLUTION, "any", "conv2d:nhwc", ()),
        ("instancenorm n=2 c=4 h=3 w=5", "nhwc", "instance_norm+copy_", ("reorders",)),
    ],
)
def test_a_row_names_the_calls_that_were_timed(on_cpu, layer, layout, name, flags):
    result = measure(on_cpu, layer, layout=layout)
    assert (result.status, result.implementation, result.flags) == (Status.OK, name, flags)


def test_a_wrong_call_comes_out_wrong(on_cpu, torch, monkeypatch):
    monkeypatch.setattr(
        torch, "conv2d", lambda x, w, b, *rest, f=torch.conv2d: f(x, w, None, *rest)
    )
    assert measure(on_cpu, CONVOLUTION).status is Status.WRONG


def test_a_workspace_limit_is_refused_and_not_ignored(on_cpu):
    result = measure(on_cpu, CONVOLUTION, workspace_limit=0)
    assert (result.status, "workspace limit" in result.reason) == (Status.UNSUPPORTED, True)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_causal_from_the_bottom_right_is_right_as_each_device_is_told_of_it(torch, device):
    from layermark.backends.torch._operation import CallSetting
    from layermark.backends.torch.attention import operation

    layer = parse_layer("attention n=2 c=4 kv_heads=2 h=3 w=8 kv_length=7 causal=bottom_right")
    inputs = make_inputs(case := Case(layer, Mode.INFERENCE))
    setting = CallSetting(case.mode, case.precision, case.layout, device, inputs)
    y = operation(layer, setting).call(*map(torch.from_numpy, inputs.values()))
    np.testing.assert_allclose(y, layer.reference(np, case.mode, inputs)["y"], atol=1e-5)
