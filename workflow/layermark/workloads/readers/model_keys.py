"""The keys of the layers that move or convert data, from shapes as ONNX and PyTorch give them."""

import math
from collections.abc import Sequence
from itertools import groupby

from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Shape
from layermark.workloads.readers.draft import (
    Keys,
    LayerDraft,
    attention_keys,
    part_keys,
    tensor_keys,
    window_keys,
)

_MOST_AXES = 5
# By the names that NumPy and PyTorch share. A float32 tensor takes the case's precision.
_TYPES = {"float32": "same", "float16": "f16", "bfloat16": "bf16", "bool": "uint8"}
_TYPES |= {name: name for name in ("int8", "uint8", "int32", "int64")}


def _letters(rank: int) -> str:
    """The keys that `tensor_keys` gives to the axes of a tensor of this rank."""
    if rank > _MOST_AXES:
        raise Unsupported(f"Layermark's tensors have at most five axes, not {rank}")
    return {3: "ncw", 5: "ncdhw"}.get(rank, "nchw"[:rank])


def type_key(name: str) -> str:
    if name not in _TYPES:
        raise Unsupported(f"Layermark does not time it in {name[:40]}")
    return _TYPES[name]


def binary_keys(mode: str, first: Shape, second: Shape, is_shared: Sequence[bool] = ()) -> Keys:
    """Of an eltwise whose operands broadcast as NumPy's do.

    `is_shared` marks an operand that the whole batch shares, which a batch of one would hide.
    """
    rank = max(len(first), len(second), 1)
    axes = list(zip(*((1,) * (rank - len(s)) + s for s in (first, second)), strict=True))
    if any(1 not in pair and pair[0] != pair[1] for pair in axes):
        raise BadInput(f"tensors of {first} and {second} cannot be broadcast together")
    if rank > _MOST_AXES:  # neighbours that broadcast alike are one axis
        kept = [axes[0], *(pair for pair in axes[1:] if pair != (1, 1))]
        runs = (list(run) for _, run in groupby(kept, lambda pair: (pair[0] == 1, pair[1] == 1)))
        axes = [(math.prod(a for a, _ in run), math.prod(b for _, b in run)) for run in runs]
    whole, letters = tuple(map(max, axes)), _letters(len(axes))

    def broadcast(operand: int) -> str:
        sizes = [pair[operand] for pair in axes]
        if math.prod(sizes) == 1 < math.prod(whole):
            return "all"
        along = {key for key, own, size in zip(letters, sizes, whole, strict=True) if own < size}
        if sizes[0] == 1 and is_shared and is_shared[operand] and not is_shared[1 - operand]:
            along.add("n")
        return "".join(key for key in letters if key in along) or "none"

    along = [broadcast(0), broadcast(1)]
    if mode not in ("sub", "div") and along[1] == "none":
        along.reverse()  # libraries broadcast the second operand
    keys = {"eltwise_mode": mode, "broadcast_first": along[0], "broadcast": along[1]}
    return tensor_keys(whole) | keys


def attention_draft(q: Shape, k: Shape, v: Shape, causal: bool | str, has_mask: bool) -> LayerDraft:
    """Each shape is batch, heads, length and the size of a head."""
    keys = attention_keys(q, k, (*v[:-1], k[-1]), False)
    return LayerDraft(
        "attention", keys | {"v_head_size": v[-1], "causal": causal, "mask": has_mask}
    )


def concat_draft(parts: Sequence[Shape], axis: int) -> LayerDraft:
    """Empty parts, such as a cache before the first token, are left out."""
    first, *others = (part for part in parts if math.prod(part))
    if not others:
        return LayerDraft("bypass", tensor_keys(first))
    return LayerDraft("concat", tensor_keys(first) | part_keys([first, *others], axis))


def groupnorm_draft(shape: Shape, groups: int, epsilon: float) -> LayerDraft:
    """An instance norm that takes each group of channels for one channel."""
    if groups == shape[1]:
        return LayerDraft("instancenorm", tensor_keys(shape) | {"epsilon": epsilon})
    keys = tensor_keys((shape[0], groups, math.prod(shape[1:]) // groups)) | {"epsilon": epsilon}
    return LayerDraft("instancenorm", keys, left_out=["scale for each channel of a group norm"])


def transpose_draft(shape: Shape, order: Sequence[int]) -> LayerDraft:
    """Axis i of the result is axis `order[i]` of the input."""
    if sorted(order) != list(range(len(shape))):
        raise BadInput(f"{list(order)} is not an order of {len(shape)} axes")
    if len(shape) > _MOST_AXES:  # axes that stay neighbours are one axis
        kept = [axis for axis in range(len(shape)) if shape[axis] > 1]
        moved = enumerate(kept.index(axis) for axis in order if axis in kept)
        runs = [[kept[at] for _, at in run] for _, run in groupby(moved, lambda p: p[1] - p[0])]
        shape = tuple(math.prod(shape[axis] for axis in run) for run in sorted(runs))
        order = [sorted(runs).index(run) for run in runs]
    letters = _letters(len(shape))
    moves = {letters[place]: letters[axis] for place, axis in enumerate(order)}
    spelled = "".join(moves.get(key, key) for key in ("ncdhw" if "d" in letters else "nchw"))
    return LayerDraft("transpose", tensor_keys(shape) | {"order": spelled})


def gather_draft(shape: Shape, axis: int, count: int, dtype: str, **run: int) -> LayerDraft:
    """Picks `count` positions along an axis. `start` and `step` make it a slice."""
    axis = range(len(shape))[axis]
    if len(shape) > _MOST_AXES:
        shape, axis = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])), 1
    keys = {"axis": _letters(len(shape))[axis], "num_indices": count, **run}
    data_type = "same" if "float" in dtype and type_key(dtype) else type_key(dtype)
    return LayerDraft("gather", tensor_keys(shape) | keys | {"data_type": data_type})


def lookup_draft(table: Shape, axis: int, count: int, dtype: str, is_weights: bool) -> LayerDraft:
    """An embedding if it picks rows from a matrix of weights, and else a gather."""
    if is_weights and len(table) == 2 and axis % 2 == 0 and "float" in dtype:
        return LayerDraft("embedding", {"n": count, "vocab_size": table[0], "num_output": table[1]})
    return gather_draft(table, axis, count, dtype)


def expansion_draft(shape: Shape, result: Shape, dtype: str) -> LayerDraft:
    """A broadcast that is written out: a slice with a step of zero."""
    shape = (1,) * (len(result) - len(shape)) + shape
    grown = [axis for axis, size in enumerate(shape) if size != result[axis]] or [0]
    first, last = grown[0], grown[-1] + 1
    if shape == result:
        return gather_draft(shape or (1,), 0, math.prod(shape[:1]), dtype, start=0)
    if math.prod(shape[first:last]) > 1:
        raise Unsupported("Layermark repeats a tensor along neighbouring axes only")
    merged = (*shape[:first], 1, *shape[last:])
    return gather_draft(merged, first, math.prod(result[first:last]), dtype, start=0, step=0)


def cast_draft(shape: Shape, source: str, target: str, is_scaled: bool = False) -> LayerDraft:
    keys = {"from_type": type_key(source), "to_type": type_key(target), "scaled": is_scaled}
    if "float" not in target and not is_scaled:
        raise Unsupported(f"Layermark casts to {target} only to quantise")
    return LayerDraft("cast", tensor_keys(shape) | keys)


def pad_draft(
    shape: Shape, before: Sequence[int], after: Sequence[int], mode: str, value: float
) -> LayerDraft:
    """Layermark pads an image's axes. Those before the first padded one are `n` and `c`."""
    if min(*before, *after) < 0:
        raise Unsupported("it crops its input, which Layermark's padding cannot")
    padded = [axis for axis in range(len(shape)) if before[axis] or after[axis]]
    first = min(*padded, 2, len(shape) - 1)
    whole = (*shape[:first], *[1] * (2 - first), *shape[first:])
    keys = window_keys(pad=before[first:], pad_end=after[first:])
    return LayerDraft("pad", tensor_keys(whole) | keys | {"pad_mode": mode, "pad_value": value})
