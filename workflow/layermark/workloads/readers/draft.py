"""A layer as another program describes it, on its way to being one of ours."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import BadInput, Place, Unsupported
from layermark.core.tensors import Shape
from layermark.core.values import spell
from layermark.layers import layer_type
from layermark.layers._windows import Axis
from layermark.workloads.source_layer import SourceLayer, make_source_layer, stating
from layermark.workloads.workload import Skipped, Workload

Keys = dict[str, object]

NO_SUCH_LAYER = "Layermark has no such layer"
WITHOUT_IT = "its layer is timed without it"


@dataclass(frozen=True)
class LayerDraft:
    kind: str
    keys: Mapping[str, object]
    modes: Sequence[Mode] = ()
    precision: Precision | None = None
    layout: Layout | None = None
    left_out: Sequence[str] = ()  # what the other program does besides, in the same call

    def item(self, workload: Workload, name: str = "", count: int = 1) -> SourceLayer:
        keys = {key: spell(value) for key, value in self.keys.items()}
        keys["name"] = name or workload.next_name(self.kind)
        item = make_source_layer(layer_type(self.kind), keys, workload.at(), source=workload.name)
        # Nothing tells which side of a product holds the batch.
        scaling = (lambda _: item.layer) if self.kind == "matmul" else None
        return stating(
            replace(item, count=count, scaling=scaling), self.modes, self.precision, self.layout
        )

    def add_to(self, workload: Workload, item: SourceLayer, place: Place) -> None:
        workload.items.append(item)
        workload.skipped += [Skipped(what, WITHOUT_IT, place, item.count) for what in self.left_out]


def tensor_keys(shape: Sequence[int]) -> Keys:
    """A line of values is an image of one row, and the axes past the fifth are merged."""
    n, c, *image = *shape, *[1] * (2 - len(shape))
    if len(image) > 3:
        image = [math.prod(image[:-2]), *image[-2:]]
    image = [*[1] * (2 - len(image)), *image]
    return {"n": n, "c": c, **dict(zip("dhw"[-len(image) :], image, strict=True))}


def window_keys(**along_axes: Sequence[int]) -> Keys:
    """From `pad_end=(1, 2)` to `pad_h_end` and `pad_w_end`. One value is for a single row."""
    keys: Keys = {}
    for key, values in along_axes.items():
        if not 1 <= len(values) <= 3:
            raise Unsupported(f"a window has one to three axes, not {len(values)}")
        whole = [0 if "pad" in key else 1, *values] if len(values) == 1 else values
        stem, end = (key.removesuffix("_end"), "_end" * key.endswith("_end"))
        keys |= zip((f"{stem}_{axis}{end}" for axis in "dhw"[-len(whole) :]), whole, strict=True)
    return keys


def axis_keys(axes: Sequence[Axis]) -> Keys:
    """Without the dilation, which pooling lacks."""
    return window_keys(
        kernel_size=[axis.kernel for axis in axes],
        stride=[axis.stride for axis in axes],
        pad=[axis.pad for axis in axes],
        pad_end=[axis.pad_end for axis in axes],
    )


def _position(shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise BadInput(f"a tensor of {len(shape)} axes has no axis {axis}")
    return axis % len(shape)


def _letter(shape: Shape, axis: int) -> str:
    """The key that `tensor_keys` gives to this axis."""
    if len(shape) > 5:
        raise Unsupported(f"Layermark's tensors have at most five axes, not {len(shape)}")
    return {3: "ncw", 5: "ncdhw"}.get(len(shape), "nchw")[_position(shape, axis)]


def softmax_keys(shape: Shape, axis: int) -> Keys:
    axis = _position(shape, axis)
    return tensor_keys((math.prod(shape[:axis]), *shape[axis:]))


def layernorm_keys(shape: Shape, first_axis: int, is_rms: bool) -> Keys:
    axis = _position(shape, first_axis)
    keys = tensor_keys((math.prod(shape[:axis]), math.prod(shape[axis:])))
    return keys | {"layernorm_mode": "rms" if is_rms else "standard"}


def instancenorm_keys(tensor: Keys, groups: object) -> Keys:
    """Of a group norm."""
    if groups != tensor["c"]:
        raise Unsupported("Layermark has a group norm only with a group for each channel")
    return tensor


def reduce_keys(mode: str, shape: Shape, axes: Iterable[int]) -> Keys:
    letters = {_letter(shape, axis) for axis in axes}
    if not letters:
        raise Unsupported("it reduces no axis")
    return tensor_keys(shape) | {
        "reduce_mode": mode,
        "axes": "".join(sorted(letters, key="ncdhw".index)),
    }


def eltwise_keys(mode: str, shapes: Sequence[Shape]) -> Keys:
    whole = max(shapes, key=len)
    if any((1,) * (len(whole) - len(shape)) + shape != whole for shape in shapes):
        raise Unsupported("an operand is broadcast, which eltwise does not do")
    return tensor_keys(whole) | {"eltwise_mode": mode, "num_inputs": len(shapes)}


def part_keys(parts: Sequence[Shape], axis: int) -> Keys:
    """Of a concat or a split, without its shape."""
    letter, axis = _letter(parts[0], axis), _position(parts[0], axis)
    if len({(len(part), *part[:axis], *part[axis + 1 :]) for part in parts}) > 1:
        raise BadInput(f"its parts differ along another axis than {letter}")
    return {"axis": letter, "sizes": "+".join(str(part[axis]) for part in parts)}


def activation_keys(mode: str, coefficient: float | None = None) -> Keys:
    """In the one spelling that a person would choose."""
    if (mode, coefficient) == ("leaky_relu", 0):
        return {"activation_mode": "relu"}
    if mode == "hardsigmoid" and math.isclose(coefficient or 0, 1 / 6, rel_tol=1e-5):
        coefficient = 1 / 6
    return {"activation_mode": mode} | ({} if coefficient is None else {"coef": coefficient})


def clip_keys(low: float, high: float) -> Keys:
    if low == 0:
        return activation_keys("clipped_relu", high) if high < 1e38 else activation_keys("relu")
    if (low, high) != (-1, 1):
        raise Unsupported("Layermark clips only from zero, or from -1 to 1")
    return activation_keys("relu1")


def attention_keys(q: Shape, k: Shape, v: Shape, is_causal: bool) -> Keys:
    """Each shape is batch, heads, length and the size of a head."""
    if {len(q), len(k), len(v)} != {4} or k[:3] != v[:3] or (q[0], q[3]) != (k[0], k[3]):
        raise Unsupported("the shapes of q, k and v do not fit Layermark's attention")
    keys = tensor_keys(q) | {"kv_heads": k[1], "kv_length": k[2], "causal": is_causal}
    return keys | ({} if v[3] == k[3] else {"v_head_size": v[3]})


def _batches(left: Shape, right: Shape) -> list[tuple[int, int]]:
    """The two operands' sizes along each axis of the batch, lined up from the right."""
    return list(zip_longest(left[-3::-1], right[-3::-1], fillvalue=1))[::-1]


def broadcast_batches(
    left: Shape, right: Shape, transpose_a: bool
) -> tuple[Shape, Shape, list[str]]:
    """Operands that each have the whole batch, as matmul's do, and what that leaves out."""
    pairs = _batches(left, right)
    is_one_product = math.prod(right[:-2]) == 1 and not transpose_a
    if is_one_product or all(a == b for a, b in pairs):
        return left, right, []
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise BadInput(f"matrices of {left} and {right} cannot be multiplied")
    batch = tuple(map(max, pairs))
    return (*batch, *left[-2:]), (*batch, *right[-2:]), ["broadcast of an operand"]


def product_keys(
    left: Shape, right: Shape, transpose_a: bool = False, transpose_b: bool = False
) -> Keys:
    """Of a matmul. The shapes are those that are multiplied, after any transposition."""
    if min(len(left), len(right)) < 2 or left[-1] != right[-2]:
        raise BadInput(f"matrices of {left} and {right} cannot be multiplied")
    *batch, rows, inner = left
    if math.prod(right[:-2]) == 1 < math.prod(batch) and not transpose_a:
        batch, rows = [], math.prod(batch) * rows
    elif any(a != b for a, b in _batches(left, right)):
        raise Unsupported("one operand is broadcast over the batch, which matmul does not do")
    h, w = (inner, rows) if transpose_a else (rows, inner)
    keys: Keys = {"n": math.prod(batch[:1]), "c": math.prod(batch[1:]), "h": h, "w": w}
    return keys | {"num_output": right[-1], "transpose_a": transpose_a, "transpose_b": transpose_b}
