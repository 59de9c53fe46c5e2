"""Running out of device memory, and giving back all that was taken."""

from collections import Counter

import pytest

from layermark.backends import backend_type
from layermark.core.result import Status
from layermark.devices.native import NativeLibrary
from layermark.layers import examples
from tests.in_process import measure

CONVOLUTION = "convolution n=2 c=3 h=6 w=5 num_output=4 kernel_size=3 pad=1"
MIB = 1 << 20


def leave_free(machine, backend, size):
    taken = backend.device.free_bytes() - size
    machine.cards[0]["totalGlobalMem"] -= taken


def test_tensors_that_do_not_fit_are_out_of_memory(cudnn, machine):
    leave_free(machine, cudnn, MIB)
    assert measure(cudnn, "bypass n=1 c=140000").status is Status.OUT_OF_MEMORY
    assert measure(cudnn, "bypass n=1 c=130000").status is Status.OK


def test_a_workspace_that_does_not_fit_is_out_of_memory_and_leaks_nothing(cudnn, machine):
    leave_free(machine, cudnn, 2 * MIB)
    result = measure(cudnn, CONVOLUTION, algorithm="winograd")
    assert result.status is Status.OUT_OF_MEMORY
    assert f"no room for {4 * MIB} more bytes" in result.reason
    assert cudnn.device.free_bytes() == 2 * MIB


def test_nothing_spills_into_the_hosts_memory_where_the_driver_would_allow_it(cudnn, machine):
    machine.overcommits = True
    leave_free(machine, cudnn, 2 * MIB)
    assert measure(cudnn, CONVOLUTION, algorithm="winograd").status is Status.OUT_OF_MEMORY
    assert machine.pool_limit == 2 * MIB


@pytest.mark.parametrize(("status", "words"), [(2, "no room"), (46, "mode is exclusive")])
def test_a_card_that_takes_no_further_context_is_out_of_memory(cudnn, machine, status, words):
    machine.context_error = status
    result = measure(cudnn, CONVOLUTION)
    assert (result.status, words in result.reason) == (Status.OUT_OF_MEMORY, True)


def test_the_search_keeps_to_the_memory_that_is_free(cudnn, machine):
    leave_free(machine, cudnn, 2 * MIB)
    assert measure(cudnn, CONVOLUTION).implementation == "implicit_precomp_gemm"


def test_a_search_in_which_no_workspace_fits_is_out_of_memory(cudnn, machine):
    leave_free(machine, cudnn, 2 * MIB)
    result = measure(cudnn, CONVOLUTION, precision="f16", algorithm="winograd_nonfused")
    assert result.status is Status.OUT_OF_MEMORY


def test_memory_that_cudnn_cannot_get_is_out_of_memory(cudnn, machine):
    machine.switch("refusal").value = 4004
    result = measure(cudnn, CONVOLUTION)
    assert result.status is Status.OUT_OF_MEMORY
    assert "DEVICE_ALLOCATION_FAILED" in result.reason


def test_what_an_earlier_case_left_in_cupys_pool_counts_as_free(machine):
    backend = backend_type("cupy")()
    machine.pooled_bytes = backend.device.free_bytes()
    assert measure(backend, "bypass n=1 c=10").status is Status.OK


def test_a_tensor_too_large_for_a_descriptor_is_unsupported(cudnn, machine, monkeypatch):
    monkeypatch.setattr("layermark.measure.round.check_memory", lambda *_: None)
    monkeypatch.setattr("layermark.measure.round.make_inputs", lambda _: {})
    result = measure(cudnn, f"activation n=2 c={2**30}")
    assert result.status is Status.UNSUPPORTED
    assert "2^31" in result.reason


@pytest.mark.parametrize("precision", ["f16", "bf16"])  # bf16 is also refused part of the way in
def test_no_case_leaks_memory_or_a_descriptor(cudnn, machine, monkeypatch, precision):
    calls, call = Counter(), NativeLibrary.__call__

    def counted(library, name, *arguments):
        calls[name] += 1
        return call(library, name, *arguments)

    monkeypatch.setattr(NativeLibrary, "__call__", counted)
    measure(cudnn, "fully_connected n=1 c=1 num_output=1")  # cuBLAS keeps its workspace
    free = cudnn.device.free_bytes()
    for layer in examples():
        for mode in layer.modes:
            measure(cudnn, layer, mode, precision, "nhwc")
            assert cudnn.device.free_bytes() == free, (layer, mode)
    created = {name: n for name, n in calls.items() if "Create" in name and "Descriptor" in name}
    assert len(created) == 9
    assert created == {name: calls[name.replace("Create", "Destroy")] for name in created}
