"""Attention: cuDNN's fused kernels, which never store the scores."""

from collections.abc import Sequence

from layermark.backends.cudnn_graph._bench import GraphBench
from layermark.backends.cudnn_graph._graph import Formulation, View, op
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
    q, y, dy, dq = (View.of(name, layer.input_shape) for name in ("x", "y", "dy", "dx"))
    k, v, dk, dv = (View.of(name, layer.keys_shape) for name in ("k", "v", "dk", "dv"))
    saved = View.of("log_sum_exp", (layer.n, layer.c, layer.h, 1)).holding(F32)
    settings = {"attn_scale": layer.scale, "use_causal_mask": layer.causal}
    trains = mode is not Mode.INFERENCE
    forward = op("sdpa", q, k, v, generate_stats=trains, **settings)
    graph = forward.into(y, saved if trains else None)
    if not mode.is_backward:
        return [Formulation(graph)]
    backward = op("sdpa_backward", q, k, v, y, dy, saved, **settings)
    return [Formulation(backward.into(dq, dk, dv), prelude=graph)]
