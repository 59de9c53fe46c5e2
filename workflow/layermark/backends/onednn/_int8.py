"""What int8 changes in a convolution or a fully connected layer."""

from dataclasses import replace

import numpy as np

from layermark.backends.onednn._plan import Plan, Quantizer, Unary
from layermark.backends.onednn._planner import Planner
from layermark.layers._quantised import SIX
from layermark.layers._weighted import Weighted

_FUSED = {"none": [], "relu": [Unary("relu")], "relu6": [Unary("clip_v2", 0, SIX)]}


def types(layer: Weighted, planner: Planner) -> tuple[type | None, ...]:
    """Of x, the bias and y, where they are not the case's."""
    if not planner.case.precision.is_quantised:
        return None, None, None
    # With a signed x, a CPU without VNNI would halve the weights and lose their last bit.
    return (np.uint8, np.float32, np.int8) if layer.requantize else (np.uint8, np.int32, np.int32)


def quantised(layer: Weighted, planner: Planner, plain: Plan, outputs_mask: int) -> Plan:
    """`outputs_mask` has a bit for each axis of the weights that counts outputs."""
    definition, one_value = layer.in_int8, planner.memory((1,), "plain", np.int32)
    points = dict(zip(("SRC", "WEIGHTS", "DST"), definition.zero, strict=True))
    quantizers = [
        Quantizer("zero_points", role, f"zero of {role}", one_value)
        for role, point in points.items()
        if point
    ]
    plain = plain.given(
        **{f"zero of {role}": np.array([point], np.int32) for role, point in points.items()}
    )
    if layer.requantize:
        scales = planner.memory(planner.case.inputs["scale"].shape, "plain", np.float32)
        mask = outputs_mask if layer.scale_mode == "per_channel" else 0
        quantizers.append(Quantizer("scales", "WEIGHTS", "scale", scales, mask))
        if layer.bias:  # oneDNN adds it after the scale
            plain = plain.given(
                b=(planner.inputs["b"] * planner.inputs["scale"]).astype(np.float32)
            )
    return replace(plain, quantizers=quantizers, then=_FUSED[definition.fuse])
