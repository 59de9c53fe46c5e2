"""Users' kernels and their guards on a real GPU: `pytest -m gpu`."""

import pytest

from layermark.core.result import Status
from tests.function.loading import load, trial, written
from tests.study import CHECKOUT

pytestmark = pytest.mark.gpu

RELU = "activation n=16 c=64 h=56 w=56"
ON_A_SECOND_STREAM = """
    import cupy

    second = cupy.cuda.Stream(non_blocking=True)

    def kernel(x: cupy.ndarray, y):
        timed = cupy.cuda.get_current_stream()
        second.wait_event(timed.record())
        with second:
            cupy.maximum(x, 0, out=y)
        timed.wait_event(second.record())
"""


@pytest.mark.parametrize(
    ("library", "kernel", "layer"),
    [
        ("cupy", "cuda_relu.py:activation", RELU),
        ("triton", "triton_softmax.py:softmax", "softmax n=4096 c=1000"),
    ],
)
def test_an_example_is_right(library, kernel, layer):
    pytest.importorskip(library)
    result = trial(load(CHECKOUT / "examples" / kernel, "gpu"), layer, layout="nhwc")
    assert (result.status, result.reason) == (Status.OK, "")


def test_a_second_stream_must_be_waited_for(tmp_path):
    joined = trial(load(written(tmp_path, ON_A_SECOND_STREAM), "gpu"), RELU)
    assert (joined.status, joined.reason) == (Status.OK, "")
    source = ON_A_SECOND_STREAM.replace("timed.wait_event(second.record())", "second.use()")
    assert "leaves another stream" in trial(load(written(tmp_path, source), "gpu"), RELU).reason
