"""cuDNN's descriptors as a log prints them, and the layers that both of its APIs describe alike."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Shape
from layermark.core.values import parse_key, real, shorten, whole
from layermark.workloads.readers.draft import (
    Keys,
    LayerDraft,
    eltwise_keys,
    reduce_keys,
    tensor_keys,
    window_keys,
)

T = TypeVar("T")

_PRECISIONS = {
    "FLOAT": Precision.F32,
    "HALF": Precision.F16,
    "BFLOAT16": Precision.BF16,
    "INT8": Precision.INT8,
    "FAST_FLOAT_FOR_FP8": Precision.F32,
}
_ELTWISE_MODES = {"ADD": "sum", "MUL": "prod", "MAX": "max"}
_REDUCE_MODES = _ELTWISE_MODES | {"MIN": "min", "AVG": "mean", "NORM1": "abs_sum"}
_WINDOW = ("kernel_size", "stride", "pad", "pad_end")
_CUT_SHORT = "the call is cut short, or mixed with another"


@dataclass
class Descriptor:
    """The values that a log lists under one name. An enum is its name, as `CUDNN_DATA_HALF`."""

    values: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, name: str) -> str:
        if name not in self.values:
            raise BadInput(f"{_CUT_SHORT}: it has no {name}")
        return self.values[name]

    def get(self, name: str, default: str = "") -> str:
        return self.values.get(name, default)

    def numbers(self, name: str) -> Shape:
        listed = re.findall(r"[^\s,\[\]]+", re.sub(r"/1\b", "", self[name]))  # some are fractions
        return tuple(parse_key(name, each, whole(0, 2**62)) for each in listed[:16])

    def real(self, name: str, default: float) -> float:
        return parse_key(name, self.get(name, str(default)), real("a number", lambda _: True))

    def meaning(self, name: str, prefix: str, meanings: Mapping[str, T]) -> T:
        if (word := self[name].removeprefix(prefix)) not in meanings:
            raise Unsupported(f"Layermark has no layer with cuDNN's {name} {shorten(self[name])}")
        return meanings[word]

    @property
    def shape(self) -> Shape:
        if len(shape := self.numbers("dimA")) < 2 or 0 in shape:
            raise BadInput(f"{shape} is not the shape of a tensor")
        return shape

    @property
    def data_type(self) -> str:
        return (self.get("dataType") or self["type"]).removeprefix("CUDNN_DATA_")

    @property
    def precision(self) -> Precision:
        if self.data_type not in _PRECISIONS:
            raise Unsupported(f"Layermark has no precision {shorten(self.data_type.lower())}")
        return _PRECISIONS[self.data_type]

    def is_packed(self, order: Sequence[int]) -> bool:
        """Whether it has no gaps, with its axes in this order from the outermost in memory."""
        shape, strides = self.shape, self.numbers("strideA")
        if len(strides) != len(shape):
            raise BadInput(_CUT_SHORT)
        steps = (math.prod(shape[inner] for inner in order[at + 1 :]) for at in range(len(order)))
        return all(shape[a] == 1 or strides[a] == s for a, s in zip(order, steps, strict=True))

    @property
    def layouts(self) -> list[Layout]:
        """Both fit a tensor of one channel or one pixel. The one that its strides hint is first."""
        rank = len(self.shape)
        orders = {Layout.NCHW: range(rank), Layout.NHWC: (0, *range(2, rank), 1)}
        fitting = [layout for layout, order in orders.items() if self.is_packed(order)]
        strides = self.numbers("strideA")
        return fitting[::-1] if strides[1] == 1 != strides[-1] else fitting


@dataclass
class Operation(Descriptor):
    """A call of a fixed function, or one node of a graph, with the descriptors that it is given."""

    name: str = ""
    parts: dict[str, Descriptor] = field(default_factory=dict)

    def part(self, *names: str) -> Descriptor:
        for name in names:
            if name in self.parts:
                return self.parts[name]
        raise BadInput(f"{_CUT_SHORT}: it has no {names[0]}")

    def holding(self, value: str) -> Descriptor:
        """The first descriptor with such a value. Their names differ between cuDNN's versions."""
        return self.part(*(name for name, it in self.parts.items() if value in it.values), value)

    def tensors(self, count: int) -> list[Descriptor]:
        """The first tensors and filters, in the order of the function's arguments."""
        found = [part for part in self.parts.values() if part.get("dimA").strip("[]")]
        if len(found) < count:
            raise BadInput(_CUT_SHORT)
        return found[:count]


def layer_on(
    kind: str, keys: Keys, mode: Mode | None, tensors: Sequence[Descriptor], *left_out: str
) -> LayerDraft:
    """A layer with the precision and the layout of its data. The first tensor is its input."""
    first, extras = tensors[0], list(left_out)
    shared = [each for each in first.layouts if all(each in it.layouts for it in tensors)]
    if not shared:
        extras.append(
            "mixing of layouts" if all(it.layouts for it in tensors) else "set of strides"
        )
    nearest = Layout.NHWC if first.numbers("strideA")[1] == 1 else Layout.NCHW
    if first.precision is Precision.INT8 and kind != "convolution":
        raise Unsupported("Layermark has int8 only in convolution and fully connected")
    stored = {it.data_type for it in tensors if it.get("isVirtual") != "true"}
    if len(stored) > 1 and first.precision is not Precision.INT8:
        extras.append("mixing of types")
    layout = (*shared, *first.layouts, nearest)[0]
    return LayerDraft(kind, keys, [mode] if mode else [], first.precision, layout, extras)


def convolution(
    x: Descriptor, w: Descriptor, y: Descriptor, window: Descriptor, mode: Mode | None
) -> LayerDraft:
    """A transposed convolution is not told apart: cuDNN runs it as a data gradient."""
    axes = len(x.shape) - 2
    names = ("padA", "padA") if "padA" in window.values else ("lowerPadA", "upperPadA")
    pad, end, stride, dilation = (
        window.numbers(name)[:axes] for name in (*names, "strideA", "dilationA")
    )
    kernel = w.shape[2:]
    if {len(each) for each in (kernel, y.shape[2:], pad, end, stride, dilation)} != {axes}:
        raise BadInput(_CUT_SHORT)
    along = zip(x.shape[2:], kernel, pad, end, stride, dilation, strict=True)
    image = [(size + p + e - (k - 1) * d - 1) // (s or 1) + 1 for size, k, p, e, s, d in along]
    if x.shape[1] % w.shape[1] or y.shape != (x.shape[0], w.shape[0], *image):
        raise BadInput(f"an input of {x.shape} and a filter of {w.shape} do not give {y.shape}")
    keys = tensor_keys(x.shape) | {"num_output": w.shape[0], "groups": x.shape[1] // w.shape[1]}
    keys |= window_keys(kernel_size=kernel, stride=stride, pad=pad, pad_end=end, dilation=dilation)
    keys |= {"conv_mode": "convolution"} if window.get("mode") == "CUDNN_CONVOLUTION" else {}
    keys |= {"requantize": y.data_type == "INT8"} if x.precision is Precision.INT8 else {}
    draft = layer_on("convolution", keys, mode, [x, y])
    if w.get("format") == "CUDNN_TENSOR_NHWC" and all(len(it.layouts) == 2 for it in (x, y)):
        return replace(draft, layout=Layout.NHWC)
    return draft


def allowing_tf32(draft: LayerDraft, is_allowed: bool) -> LayerDraft:
    is_tf32 = is_allowed and draft.precision is Precision.F32
    return replace(draft, precision=Precision.TF32) if is_tf32 else draft


def pooling(
    x: Descriptor, y: Descriptor, pool_mode: str, mode: Mode, **window: Sequence[int]
) -> LayerDraft:
    """`window` has kernel_size, stride, pad and pad_end."""
    if {len(each) for each in (*window.values(), y.shape[2:])} != {len(x.shape) - 2}:
        raise BadInput(_CUT_SHORT)
    # cuDNN lets the output's size decide whether there is a partial last window.
    along = zip(x.shape[2:], y.shape[2:], *map(window.__getitem__, _WINDOW), strict=True)
    window["pad_end"] = [max(e, (out - 1) * s + k - size - p) for size, out, k, s, p, e in along]
    keys = tensor_keys(x.shape) | window_keys(**window) | {"pool_mode": pool_mode}
    return layer_on("pooling", keys, mode, [x, y])


def eltwise(word: str, a: Descriptor, b: Descriptor) -> LayerDraft:
    if word not in _ELTWISE_MODES:
        raise Unsupported(f"Layermark has no eltwise_mode {shorten(word.lower())}")
    keys = eltwise_keys(_ELTWISE_MODES[word], [a.shape, b.shape])
    return layer_on("eltwise", keys, Mode.FORWARD, [a, b])


def reduction(operator: str, x: Descriptor, y: Descriptor) -> LayerDraft:
    if (word := operator.removeprefix("CUDNN_REDUCE_TENSOR_")) not in _REDUCE_MODES:
        raise Unsupported(f"Layermark has no reduce_mode {shorten(word.lower())}")
    axes = [at for at, (old, new) in enumerate(zip(x.shape, y.shape, strict=False)) if old != new]
    return layer_on("reduce", reduce_keys(_REDUCE_MODES[word], x.shape, axes), Mode.FORWARD, [x])
