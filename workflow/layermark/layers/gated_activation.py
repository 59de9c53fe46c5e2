"""Gated activation, as in SwiGLU and GeGLU: activation(x) * up."""

import math
from dataclasses import dataclass

from layermark.core.axes import Mode
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output
from layermark.layers._gates import Gated


@dataclass(frozen=True, kw_only=True)
class GatedActivation(Gated):
    """x is the output of a model's gate projection, and `up` is that of its up projection."""

    kind = "gated_activation"
    is_channelwise = True
    examples = (
        "n=5 c=33",
        "n=3 c=16 h=2 w=3 activation_mode=gelu_tanh",
        *(f"n=2 c=24 activation_mode={name}" for name in ("gelu", "relu", "sigmoid")),
    )

    def inputs(self, mode: Mode) -> dict[str, Input]:
        return self.gate.inputs(mode) | {"up": Input(self.input_shape)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        typical = 0.2 if mode.is_backward else 0.0  # as in an activation
        output = Output(self.input_shape, arithmetic=Arithmetic.CURVED, typical=typical)
        return dict.fromkeys(("dx", "dup") if mode.is_backward else ("y",), output)

    def flops(self, mode: Mode) -> int:
        return math.prod(self.input_shape) * (5 if mode.is_backward else 2)

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        curve, x, up = self.gate.curve, given["x"], given["up"]
        if not mode.is_backward:
            return {"y": curve.value(xp, x, 0) * up}
        dy = given["dy"]
        return {"dx": dy * up * curve.slope(xp, x, 0), "dup": dy * curve.value(xp, x, 0)}
