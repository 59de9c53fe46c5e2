"""Attention: cuDNN's fused kernels, which never store the scores."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._graph import Formulation, Member, View, op
from layermark.backends.kernel import Candidate
from layermark.core.axes import Mode, Precision
from layermark.core.errors import Unsupported
from layermark.core.format import F32
from layermark.layers.attention import Attention


def candidates(layer: Attention, bench: GraphBench) -> Sequence[Candidate]:
    if bench.precision not in (Precision.F16, Precision.BF16):
        raise Unsupported("cuDNN's attention is for f16 and bf16")
    return bench.candidates(forms(layer, bench.mode))


def forms(layer: Attention, mode: Mode) -> list[Formulation]:
    q, dq = (View.of(name, layer.input_shape) for name in ("x", "dx"))
    k, dk = (View.of(name, layer.keys_shape) for name in ("k", "dk"))
    v, dv = (View.of(name, layer.values_shape) for name in ("v", "dv"))
    y, dy = (View.of(name, layer.output_shape) for name in ("y", "dy"))
    saved = View.of("log_sum_exp", (layer.n, layer.c, layer.h, 1)).holding(F32)
    settings = {"attn_scale": layer.scale, **_masking(layer)}
    trains = mode is not Mode.INFERENCE
    forward = op("sdpa", q, k, v, generate_stats=trains, **settings)
    graph = forward.into(y, saved if trains else None)
    if not mode.is_backward:
        return [Formulation(graph)]
    backward = op("sdpa_backward", q, k, v, y, dy, saved, **settings)
    return [Formulation(backward.into(dq, dk, dv), prelude=graph)]


def _masking(layer: Attention) -> dict[str, object]:
    """The band of keys that each query sees, which lets cuDNN skip the others, and the mask."""
    settings: dict[str, object] = {"bias": View.of("mask", layer.mask_shape)} if layer.mask else {}
    if not layer.hides_any_of(slice(0, layer.kv_length)):  # as in a decoding step with no window
        return settings
    corner = "BOTTOM_RIGHT" if layer.first_position else "TOP_LEFT"
    return settings | {
        "diagonal_alignment": Member("diagonal_alignment", corner),
        "diagonal_band_left_bound": layer.window or None,
        "diagonal_band_right_bound": 0,
    }
