"""What gated_activation and moe share: the function that is applied to the gate."""

from dataclasses import dataclass
from typing import Annotated

from layermark.core.layer import Layer
from layermark.core.values import choice
from layermark.layers.activation import Activation

_FUNCTION = choice(
    *("silu", "gelu", "gelu_tanh", "relu", "sigmoid"),
    **{"swish": "silu", "swiglu": "silu", "geglu": "gelu", "reglu": "relu", "glu": "sigmoid"},
)


@dataclass(frozen=True, kw_only=True)
class Gated(Layer):
    is_row_major = True

    activation_mode: Annotated[str, _FUNCTION] = "silu"
    """The function that is applied to the gate."""

    @property
    def gate(self) -> Activation:
        """The function as a layer of this one's shape, which every backend knows how to run."""
        function = self.activation_mode
        return Activation(
            n=self.n, c=self.c, d=self.d, h=self.h, w=self.w, activation_mode=function
        )
