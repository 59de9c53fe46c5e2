"""Bypass: a copy, each way. It shows what moving a tensor costs, or changing its layout."""

from dataclasses import dataclass
from typing import Annotated

from layermark.core.axes import Layout, Mode
from layermark.core.layer import Layer
from layermark.core.tensors import Arithmetic, ArrayModule, Arrays, Input, Output
from layermark.core.values import choice

_SOURCES = (Layout.NCHW, Layout.NHWC, Layout.NC1HWC0)


@dataclass(frozen=True, kw_only=True)
class Bypass(Layer):
    kind = "bypass"
    is_channelwise = True
    examples = (
        "n=2 c=5 h=7 w=3",
        "n=2 c=3 d=1 h=4 w=5",
        "n=2 c=19 h=5 w=3 from_layout=nchw",
        "n=2 c=16 d=2 h=3 w=5 from_layout=nhwc",
        "n=2 c=32 h=3 w=4 from_layout=nc1hwc0",
    )

    from_layout: Annotated[str, choice("same", *map(str, _SOURCES))] = "same"
    """The input's layout. With another than the case's, the copy converts between them."""

    @property
    def source_layout(self) -> Layout | None:
        """That of x and dx, where it is not the case's."""
        return None if self.from_layout == "same" else Layout(self.from_layout)

    def inputs(self, mode: Mode) -> dict[str, Input]:
        if mode.is_backward:
            return {"dy": Input(self.input_shape)}
        return {"x": Input(self.input_shape, fixed_layout=self.source_layout)}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        name, layout = ("dx", self.source_layout) if mode.is_backward else ("y", None)
        return {name: Output(self.input_shape, arithmetic=Arithmetic.EXACT, fixed_layout=layout)}

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        return {"dx": given["dy"]} if mode.is_backward else {"y": given["x"]}
