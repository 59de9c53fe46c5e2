"""What layernorm, RMS norm and instancenorm share."""

from layermark.backends.cudnn_graph._graph import Formulation, Member, View, op
from layermark.core.axes import Layout, Mode
from layermark.core.format import F32
from layermark.core.tensors import Shape
from layermark.layers._normalised import Normalised


def normalisation(
    method: str, layer: Normalised, mode: Mode, shapes: tuple[Shape, Shape, Shape], layout: Layout
) -> Formulation:
    """`shapes` are those of the data, of the parameters and of the statistics."""
    data, parameters, statistics = shapes
    x, y, dx, dy = (View.of(name, data, layout) for name in ("x", "y", "dx", "dy"))
    names = ("scale", "zeros" if mode.is_backward else "shift", "dscale", "dshift")
    scale, shift, dscale, dshift = (View.of(name, parameters, layout) for name in names)
    kept = ("mean", "inverse_std") if layer.is_centred else ("inverse_std",)
    saved = [View.of(name, statistics, layout).holding(F32) for name in kept]
    trains = mode is not Mode.INFERENCE
    phase = Member("norm_forward_phase", "TRAINING" if trains else "INFERENCE")
    forward = op(method, phase, x, scale, shift if layer.is_centred else None, float(layer.epsilon))
    graph = forward.into(y, *(each if trains else None for each in saved))
    if not mode.is_backward:
        return Formulation(graph)
    settings = {} if layer.is_centred else {"has_dbias": False}
    backward = op(f"{method}_backward", dy, x, scale, *saved, **settings)
    return Formulation(
        backward.into(dx, dscale, dshift if layer.is_centred else None), prelude=graph
    )
