"""Layer normalisation and RMS normalisation: over each whole image, or each token."""

from dataclasses import dataclass
from typing import Annotated

from layermark.core.tensors import Shape
from layermark.core.values import choice
from layermark.layers._normalised import Normalised


@dataclass(frozen=True, kw_only=True)
class LayerNorm(Normalised):
    kind = "layernorm"
    examples = (
        "n=7 c=96",
        "n=3 c=5 h=3 w=4 epsilon=0.01",
        "n=5 c=40 layernorm_mode=rms",
        "n=2 c=3 d=2 h=3 w=5 layernorm_mode=rms",
    )

    layernorm_mode: Annotated[str, choice("standard", "rms")] = "standard"
    """`rms` subtracts no mean, and has no shift."""

    @property
    def normalised_axes(self) -> tuple[int, ...]:
        return (1, *self.image_axes)

    @property
    def parameters_shape(self) -> Shape:
        return (1, *self.input_shape[1:])

    @property
    def is_centred(self) -> bool:
        return self.layernorm_mode == "standard"
