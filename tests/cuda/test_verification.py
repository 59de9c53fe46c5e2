"""Large cases are verified on the GPU, by the same rules."""

from itertools import product

import numpy as np
import pytest

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.devices.gpu import Gpu
from layermark.devices.host import Host
from layermark.layers import examples
from layermark.verify import checks as verifier
from layermark.verify.inputs import make_inputs
from tests.cuda.fake import cupy as fake_cupy
from tests.in_process import measure
from tests.layers.widening import widened


def correct_outputs(case, inputs):
    """Stored with the channels last, as a GPU's outputs may be."""
    given = widened(case.layer, inputs)
    outputs = {}
    for name, values in case.definition.reference(np, case.mode, given).items():
        order = Layout.NHWC.order(values.ndim)
        stored = values.transpose(order).astype(case.outputs[name].dtype(case.precision), "C")
        outputs[name] = stored.transpose(np.argsort(order))
    return outputs


def cases_of(layer):
    plain = product(layer.modes, [Precision.F32, Precision.BF16])
    quantised = [(Mode.INFERENCE, Precision.INT8)] if Precision.INT8 in layer.precisions else []
    return [Case(layer, *axes) for axes in (*plain, *quantised)]


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_the_gpu_gives_the_verdict_of_the_host(machine, monkeypatch, layer):
    monkeypatch.setattr(verifier, "_LARGE_FLOPS", 0)
    gpu = Gpu(0)
    for case in cases_of(layer):
        inputs = make_inputs(case)
        outputs = correct_outputs(case, inputs)
        spoilt = next(iter(outputs.values()))
        at = max(0, spoilt.size - 2)
        right = spoilt.flat[at]
        for value in (right, *([right ^ 4] if spoilt.dtype.kind in "iu" else [1e4, np.nan])):
            spoilt.flat[at], passes = value, value is right
            machine.queued.clear()
            here, there = (verifier.verify(d, case, inputs, outputs) for d in (Host(), gpu))
            assert (there.passed, "kernel" in machine.queued) == (passes, not case.tables)
            assert there.error_ratio == pytest.approx(here.error_ratio, abs=1e-6)
            assert passes or there.detail == here.detail


@pytest.mark.parametrize(("channels", "on_gpu"), [(1000, False), (1 << 21, True)])
def test_only_a_large_case_goes_to_the_gpu_which_then_frees_its_pool(
    cudnn, machine, monkeypatch, channels, on_gpu
):
    sent, asarray = [], fake_cupy.asarray

    def pooled(array):
        sent.append(array)
        machine.pooled_bytes += array.nbytes
        return asarray(array)

    monkeypatch.setattr(fake_cupy, "asarray", pooled)
    assert measure(cudnn, f"bypass n=1 c={channels}").status == "ok"
    assert (bool(sent), machine.pooled_bytes) == (on_gpu, 0)


def test_the_host_verifies_what_the_gpu_has_no_room_for(cudnn, monkeypatch):
    def full(array):
        raise MemoryError

    monkeypatch.setattr(fake_cupy, "asarray", full)
    assert measure(cudnn, f"bypass n=1 c={1 << 21}").status == "ok"
