"""Each thread that is asked for is a thread of its own, and does its share."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from layermark.backends.libxsmm._team import Region, address_of, calls
from layermark.core.result import Status
from tests.in_process import measure
from tests.planting import plant as plant

PASSES = [
    ("pooling n=3 c=16 h=7 w=6 kernel_size=3 stride=2 input_halo=1", "backward_data"),
    ("convolution n=3 c=8 h=12 w=5 num_output=8 kernel_size=3", "forward"),
    ("convolution n=3 c=8 h=14 w=5 num_output=8 kernel_size=3", "backward_weights"),
    ("fully_connected n=4 c=6 num_output=192", "forward"),
]


def test_the_calls_of_a_step_are_made_on_different_threads(libxsmm):
    thread_ids = calls(address_of(ctypes.CDLL(None).gettid), np.arange(3))
    region = Region(libxsmm.xsmm.team, [thread_ids], 3)
    region.run()
    assert len({region.result(0, thread).value for thread in range(3)} - {0}) == 3


def test_the_page_that_the_threads_execute_is_not_writable(libxsmm):
    mappings = (line.split()[:2] for line in Path("/proc/self/maps").read_text().splitlines())
    bounds = {tuple(int(end, 16) for end in span.split("-")): access for span, access in mappings}
    loop = libxsmm.xsmm.team.loop.value
    assert [access for (start, end), access in bounds.items() if start <= loop < end] == ["r-xp"]


@pytest.mark.parametrize(("layer", "mode"), PASSES)
def test_three_threads_are_right_and_the_library_knows_of_them(
    libxsmm, use_threads, plant, layer, mode
):
    told = set()

    def note(arguments):
        told.add(arguments[0].threads)
        return arguments

    for family in ("conv_layer", "pooling", "fullyconnected"):
        plant(f"libxsmm_dnn_create_{family}", note)
    use_threads(3)
    result = measure(libxsmm, layer, mode)
    assert (result.status, told) == (Status.OK, {3}), result.reason
