"""Instance normalisation: over each channel of each image."""

from dataclasses import dataclass

from layermark.core.tensors import Shape
from layermark.layers._normalised import Normalised


@dataclass(frozen=True, kw_only=True)
class InstanceNorm(Normalised):
    kind = "instancenorm"
    needs_image = True
    examples = ("n=3 c=16 h=5 w=7", "n=2 c=5 d=3 h=2 w=4 epsilon=0.01")

    @property
    def normalised_axes(self) -> tuple[int, ...]:
        return self.image_axes

    @property
    def parameters_shape(self) -> Shape:
        return (1, self.c, *self.unit_image)
