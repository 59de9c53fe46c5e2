"""oneDNN's weight decompression. The tests run on the wheel's release and on the current one."""

import os
import subprocess
import sys
from itertools import product

import pytest

from layermark.backends.onednn import _decompression
from layermark.core.result import Status
from layermark.layers import examples
from tests.in_process import measure
from tests.study import CHECKOUT

LINEAR = "fully_connected n=3 c=128 num_output=48"
LAYERS = [
    *(str(layer) for layer in examples() if getattr(layer, "weights", "") in ("int8", "int4")),
    "fully_connected n=3 c=72 num_output=7 weights=int4",  # rows that end inside a byte
    "fully_connected n=2 c=8 h=4 w=4 num_output=80 weights=int8 group_size=32",
    "matmul n=2 c=3 h=5 w=64 num_output=7 transpose_b=true weights=int4 group_size=32",
    "network fully_connected n=2 c=64 num_output=32 weights=int4 | activation"
    " | fully_connected num_output=16 weights=int8",
]


def refused_as_too_old(onednn, result):
    if onednn._engine.release >= (3, 5):
        return False
    assert (result.status, "needs oneDNN 3.5" in result.reason) == (Status.UNSUPPORTED, True)
    return True


@pytest.mark.parametrize(
    ("layer", "layout"), [*product(LAYERS, ["nchw"]), (f"{LINEAR} weights=int4", "nc1hwc0")]
)
def test_a_tuned_kernel_is_right(onednn, layer, layout):
    result = measure(onednn, layer, "inference", layout=layout)
    if not refused_as_too_old(onednn, result):
        assert result.status is Status.OK, result.reason
        assert "brg_matmul" in result.implementation


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_bf16_is_tuned_wherever_a_plain_product_is(onednn, weights):
    plain, result = (
        measure(onednn, f"{LINEAR} weights={w}", "inference", "bf16") for w in ("same", weights)
    )
    if not refused_as_too_old(onednn, result):
        assert result.status in (Status.OK, plain.status), result.reason
        if "avx512_core_bf16" in plain.implementation:
            assert "brg_matmul" in result.implementation


def test_swapped_halves_of_a_byte_come_out_wrong(onednn, monkeypatch):
    def swapped(planner, weights, pack=_decompression._two_in_a_byte):
        descriptor, pairs = pack(planner, weights)
        return descriptor, pairs << 4 | pairs >> 4

    monkeypatch.setattr(_decompression, "_two_in_a_byte", swapped)
    result = measure(onednn, f"{LINEAR} weights=int4")
    assert refused_as_too_old(onednn, result) or result.status is Status.WRONG


def test_the_same_holds_on_the_current_release(current_onednn):
    library = str(current_onednn / "lib/libdnnl.so.3")
    variables = {"LAYERMARK_ONEDNN_LIBRARY": library, "LD_PRELOAD": library, "OMP_NUM_THREADS": "1"}
    command = (sys.executable, "-m", "pytest", "-q", __file__, "-k", "not current_release")
    done = subprocess.run(
        command, env=os.environ | variables, cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
