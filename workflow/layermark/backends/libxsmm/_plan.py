"""How a layer's file states its call. A plan allocates nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from layermark.backends.libxsmm._tensors import Halo, Placement
from layermark.core.errors import Unsupported
from layermark.layers._windows import Windowed


@dataclass(frozen=True)
class HandlePlan:
    family: str  # as in libxsmm_dnn_{family}_desc
    algorithm: str
    fields: Mapping[str, int | str]  # of that structure; a constant goes by its name
    # From where the library has a tensor's elements, to the layer's own indexing of them.
    views: Mapping[str, Callable[[Placement], Placement]] = field(default_factory=dict)
    has_mask: bool = False
    least_scratch: int = 0
    is_reference: bool = False

    def halo(self, name: str) -> Halo:
        side = {"x": "in", "y": "out"}.get(name.removeprefix("d"))
        above, beside = (int(self.fields.get(f"pad_{axis}_{side}", 0)) for axis in "hw")
        return above, beside


def window_fields(layer: Windowed, inner: Halo, outer: Halo) -> dict[str, int | str]:
    """What convolution and pooling share. `inner` is the halo of x, and `outer` that of y."""
    if layer.d is not None:
        raise Unsupported("LIBXSMM's windows are 2-D")
    if any(replace(a, pad_end=a.pad).steps != a.steps for a in layer.axes):
        raise Unsupported("LIBXSMM pads both ends alike, which gives another output size")
    names = "N C H W R S u v pad_h pad_w pad_h_in pad_w_in pad_h_out pad_w_out"
    ways = (*layer.window, *layer.along_axes("stride"), *layer.along_axes("pad"))
    return dict(zip(names.split(), (*layer.input_shape, *ways, *inner, *outer), strict=True))
