"""Where oneDNN has a tuned kernel, our way of calling it must reach that kernel.

benchmarks/against_pytorch.py finds such cases by their times. These tests hold them by name.
"""

import os
import subprocess
import sys

import pytest

from layermark.core.result import Status
from layermark.layers import examples
from tests.in_process import measure
from tests.study import CHECKOUT

ATTENTION = [
    *(layer for layer in examples() if layer.kind == "attention"),
    "attention n=1 heads=9 kv_heads=3 query_length=32 head_size=64 causal=true",
    "attention n=2 heads=8 kv_heads=4 query_length=1 head_size=64 kv_length=99 causal=bottom_right"
    " window=40 mask=true",
]
FUSED = "graph:sdpa"


def assert_tuned(result, flags=()):
    assert result.status is Status.OK, result.reason
    assert "ref" not in result.implementation
    assert {"reference_kernel", "reorders", "faster_was_wrong"} & set(result.flags) == set(flags)


@pytest.mark.parametrize("mode", ["inference", "backward_data"])
@pytest.mark.parametrize("layer", ATTENTION, ids=str)
def test_no_mask_sends_attention_to_a_reference_matmul(onednn, layer, mode):
    result = measure(onednn, layer, mode)
    assert result.status is Status.OK, result.reason
    assert "matmul:ref" not in result.implementation  # softmax's gradient is tuned only for AVX-512


@pytest.mark.parametrize("layer", ATTENTION, ids=str)
def test_attention_has_a_fused_kernel_from_3_13(onednn, layer):
    result = measure(onednn, layer, "inference", algorithm=FUSED)
    if onednn.libraries["onednn"].version.startswith("3.2."):
        assert result.status is Status.UNSUPPORTED
    else:
        assert_tuned(result)


@pytest.mark.parametrize(
    "layer",
    [
        "rope tokens=9 heads=3 head_size=64",
        "gated_activation n=9 c=96",
        "layernorm n=9 c=96 layernorm_mode=rms",
    ],
)
@pytest.mark.parametrize("mode", ["inference", "backward_data"])
def test_the_compositions_of_language_models_are_tuned(onednn, layer, mode):
    assert_tuned(measure(onednn, layer, mode))


def test_a_decoding_step_has_no_room_for_a_copy_of_the_cache(onednn):
    layer = "attention n=1 heads=64 kv_heads=32 query_length=1 head_size=64 kv_length=512"
    result = measure(onednn, f"{layer} causal=bottom_right", "inference")
    assert_tuned(result)
    assert "reorder" not in result.implementation
    assert result.workspace_bytes < 32 * 512 * 64 * 4  # the keys alone


@pytest.mark.parametrize(
    ("layer", "layout"),
    [
        ("reduce n=16 c=96 axes=c reduce_mode=mean", "nchw"),
        ("reduce n=2 c=32 h=5 w=6 axes=c reduce_mode=max", "nhwc"),
        ("reduce n=2 c=32 h=5 w=6", "nhwc"),
        ("reduce n=16 c=96 axes=c reduce_mode=square_sum", "nchw"),
        ("reduce n=2 c=3 h=5 w=6 axes=hw reduce_mode=abs_sum", "nchw"),
    ],
)
def test_a_reduction_of_neighbouring_elements_is_tuned(onednn, layer, layout):
    assert_tuned(measure(onednn, layer, layout=layout))


@pytest.mark.parametrize(
    "keys",
    [
        "n=2 c=3 h=5 w=20 eltwise_mode=div broadcast=w",
        "n=9 c=40 eltwise_mode=prod broadcast=c",
        "n=9 c=40 broadcast=n",
        "n=2 c=20 h=5 w=6 eltwise_mode=prod broadcast=hw",
        "n=9 c=40 eltwise_mode=sub broadcast_first=all",
        "n=9 c=40 eltwise_mode=div broadcast_first=c",
    ],
)
def test_the_broadcasts_of_real_models_are_tuned(onednn, keys):
    assert_tuned(measure(onednn, f"eltwise {keys}", "inference"))


def test_batchnorm_of_features_does_not_take_them_for_images(onednn):
    result = measure(onednn, "batchnorm n=16 c=64")
    assert_tuned(result)
    assert "ncsp" not in result.implementation


@pytest.mark.parametrize(
    ("layer", "mode", "precision", "layout"),
    [
        ("convolution n=2 c=16 h=6 w=5 num_output=32 kernel_size=3", "inference", "int8", "nchw"),
        ("eltwise n=2 c=21 h=6 w=5 broadcast=hw", "backward_data", "f32", "nhwc"),
        ("reduce n=2 c=32 h=7 w=7 axes=c", "inference", "f32", "nchw"),
        ("reduce n=2 c=32 h=7 w=7 axes=hw reduce_mode=mean", "inference", "f32", "nhwc"),
    ],
)
def test_a_layout_with_only_a_reference_kernel_is_reordered_and_says_so(
    onednn, layer, mode, precision, layout
):
    first = measure(onednn, layer, mode, precision, layout)
    assert_tuned(first, ["reorders"])
    later = measure(onednn, layer, mode, precision, layout, earlier=first)
    assert later.implementation == first.implementation


def test_the_same_holds_on_the_current_release(current_onednn):
    """In a process of its own, since that library needs its libstdc++ loaded before NumPy."""
    library = str(current_onednn / "lib/libdnnl.so.3")
    variables = {"LAYERMARK_ONEDNN_LIBRARY": library, "LD_PRELOAD": library, "OMP_NUM_THREADS": "1"}
    command = (sys.executable, "-m", "pytest", "-q", __file__, "-k", "not current_release")
    done = subprocess.run(
        command, env=os.environ | variables, cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
