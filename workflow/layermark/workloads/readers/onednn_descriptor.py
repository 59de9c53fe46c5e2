"""oneDNN's two ways to write a shape: `mb1ic3ih224oc64kh7sh2ph3`, and `8x64:64x16`."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Shape
from layermark.core.values import parse_key, shorten, whole
from layermark.layers._windows import Axis
from layermark.workloads.readers.draft import Keys, axis_keys, tensor_keys, window_keys

_ENTRY = r"(g|mb|ic|oc|[iokspd][dhw]|ls|alpha|beta|eps|k)(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)_?"
_SHAPES = r"\d+(?:x\d+)*(?::\d+(?:x\d+)*){0,63}_?"
_OLD_PRODUCT = r"(?:m?b(\d+)_?)?m(\d+)_?n(\d+)_?k(\d+)_?"  # up to oneDNN 1.6
PROBLEM = re.compile(rf"_?(?P<sizes>{_OLD_PRODUCT}|(?:{_ENTRY})++|{_SHAPES})(?:-?n(?P<name>\S*))?")


class Problem(NamedTuple):
    entries: Mapping[str, str]
    shapes: list[Shape]
    name: str
    repeats: int

    def number(self, key: str, default: int | None = None) -> int:
        if key not in self.entries and default is None:
            raise BadInput(f"the descriptor has no {key}")
        return parse_key(key, self.entries.get(key, str(default)), whole(0))

    def with_batch(self, batch: int) -> "Problem":
        """As under `--mb`, which leaves a matmul alone."""
        shapes = [(batch, *self.shapes[0][1:])] if len(self.shapes) == 1 else self.shapes
        return self._replace(entries={**self.entries, "mb": str(batch)}, shapes=shapes)

    @property
    def axes(self) -> str:
        """The one whose values stand for each axis: a square needs only h, and a cube only d."""
        given = "".join(axis for axis in "dhw" if f"i{axis}" in self.entries)
        return {"d": "ddd", "h": "hh", "dh": "dhw", "dw": "dhw"}.get(given, given)

    def input_keys(self) -> Keys:
        # benchdnn would ignore these, and run another problem than its author meant.
        if stray := [k for k in self.entries if k[1:] in tuple("dhw") and k[1] not in self.axes]:
            raise BadInput(f"the descriptor has {stray[0]}, but no i{stray[0][1]}")
        image = (self.number(f"i{axis}") for axis in self.axes)
        return tensor_keys((self.number("mb", 2), self.number("ic"), *image))

    def window_keys(self, is_transposed: bool = False) -> Keys:
        if not self.axes:
            raise BadInput("the descriptor has no ih")
        axes, extras = zip(*(self._axis(axis, is_transposed) for axis in self.axes), strict=True)
        keys = axis_keys(axes)
        if any(axis.dilation > 1 for axis in axes):
            keys |= window_keys(dilation=[axis.dilation for axis in axes])
        return keys | (window_keys(output_pad=extras) if any(extras) else {})

    def _axis(self, name: str, is_transposed: bool) -> tuple[Axis, int]:
        """With its output padding. Only the first pad is written: the output gives the rest."""
        size, kernel, output = (self.number(k + name, 0 if k == "o" else None) for k in "iko")
        stride, dilation = self.number(f"s{name}", 1), self.number(f"d{name}", 0) + 1
        if not stride:
            raise BadInput(f"s{name} must be at least 1")
        span = (kernel - 1) * dilation + 1
        steps, length = (size, output) if is_transposed else (output, size)
        both = (steps - 1) * stride + span - length
        pad = self.number(f"p{name}", max(both, 0) // 2 if output else 0)
        end, extra = both - pad if output else pad, 0
        if 0 <= pad - end < stride:
            end, extra = pad, (pad - end) * is_transposed
        elif -stride < end < 0:
            end, extra = 0, -end * is_transposed
        elif end < 0:
            raise Unsupported("it crops its input, which Layermark's padding cannot")
        return Axis(size, kernel, stride, pad, end, dilation), extra


def parse_problem(text: str) -> Problem:
    if not (found := PROBLEM.fullmatch(text)):
        raise BadInput(f"{shorten(text)} is not a problem descriptor")
    sizes, name = found["sizes"], (found["name"] or "").strip("\\\"'")
    counted = re.fullmatch(r"(.*)\*(\d+)", name)
    name, repeats = (counted[1], whole(1)(counted[2])) if counted else (name, 1)
    if old := re.fullmatch(_OLD_PRODUCT, sizes):
        batch, m, n, k = old.groups()
        outer = f"{batch}x" if batch and batch != "0" else ""
        sizes = f"{outer}{m}x{k}:{outer}{k}x{n}"
    if not sizes[0].isdigit():
        return Problem(dict(re.findall(_ENTRY, sizes)), [], name, repeats)
    shapes = [tuple(map(whole(1), each.split("x"))) for each in sizes.rstrip("_").split(":")]
    return Problem({}, shapes, name, repeats)
