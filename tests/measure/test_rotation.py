"""Cold timing by rotation: which copy runs when, and where a flush is still needed."""

from dataclasses import replace

import pytest

from layermark.backends.numpy import NumPy
from layermark.core.result import Status
from tests.in_process import measure

LAYER = "fully_connected n=1 c=256 num_output=256"
BYTES = 4 * 258 * 256


class Recording(NumPy):
    """`calls` has the number of each copy that ran, and each flush."""

    def __init__(self, cache_bytes, is_lazy=False):
        super().__init__()
        self.calls, self.copies, self.is_lazy = [], 0, is_lazy
        self.device.describe = lambda: {"cache_bytes": cache_bytes}
        self.device._evict = lambda: self.calls.append("flush")

    def prepare(self, request):
        kernel, number = super().prepare(request), self.copies
        self.copies += 1

        def run():
            if not (self.is_lazy and number in self.calls):
                kernel.run()
            self.calls.append(number)

        return replace(kernel, run=run)


@pytest.mark.parametrize(
    ("cache_bytes", "copies", "lap"),
    [
        (BYTES // 3, 1, [0]),
        (BYTES, 3, [0, 1, 2]),
        (100 * BYTES, 32, ["flush", 31, *range(31)]),
    ],
)
def test_copies_take_turns_and_too_few_have_one_flush_a_lap(cache_bytes, copies, lap):
    backend = Recording(cache_bytes)
    result = measure(backend, LAYER, cache="cold", timed=True)
    assert (result.status, "rotated" in result.flags) == (Status.OK, True)
    first, timed = backend.calls[:copies], backend.calls[copies:]
    assert first == list(range(copies))
    assert timed == (lap * len(timed))[: len(timed)]


@pytest.mark.parametrize(
    ("layer", "cache"), [(LAYER, "hot"), ("fully_connected n=256 c=256 num_output=256", "cold")]
)
def test_nothing_rotates_that_is_hot_or_mostly_data(layer, cache):
    backend = Recording(BYTES)
    assert "rotated" not in measure(backend, layer, cache=cache, timed=True).flags
    assert (backend.copies, "flush" in backend.calls) == (1, cache == "cold")


def test_the_timed_calls_are_still_the_ones_verified():
    backend = Recording(BYTES, is_lazy=True)
    assert measure(backend, LAYER, cache="cold", timed=True).status is Status.WRONG
