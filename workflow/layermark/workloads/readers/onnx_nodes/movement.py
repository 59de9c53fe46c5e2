"""What copies: transposing, gathering, slicing, joining, splitting, padding and resizing."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from layermark.core.errors import Unsupported
from layermark.core.tensors import Array
from layermark.core.values import shorten
from layermark.workloads.readers.draft import Keys, LayerDraft, part_keys, tensor_keys, window_keys
from layermark.workloads.readers.model_keys import (
    concat_draft,
    expansion_draft,
    gather_draft,
    lookup_draft,
    pad_draft,
    transpose_draft,
)
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers

_RESIZE_MODES = {"nearest": "nearest", "linear": "bilinear"}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_MOST_COMPARED = 1 << 20  # positions along one axis


def _concat(node: OnnxNode) -> LayerDraft:
    return concat_draft(node.input_shapes, node.get("axis", 1))


def _split(node: OnnxNode) -> LayerDraft:
    keys = part_keys(node.output_shapes, node.get("axis", 0))
    return LayerDraft("split", tensor_keys(node.shape(0)) | keys)


def _pad(node: OnnxNode) -> LayerDraft:
    x, mode = node.shape(0), node.get("mode", "constant")
    pads = np.zeros((2, len(x)), int)
    pads[:, node.integers("axes", 3) or slice(None)] = np.reshape(node.get("pads", [], 1), (2, -1))
    if mode not in ("constant", "reflect", "edge"):
        raise Unsupported(f"Layermark has no pad_mode {shorten(mode)}")
    value = node.get("value", 0, 2) if mode == "constant" else 0
    return pad_draft(x, pads[0].tolist(), pads[1].tolist(), mode, value)


def _transpose(node: OnnxNode) -> LayerDraft:
    x = node.shape(0)
    return transpose_draft(x, node.get("perm", range(len(x))[::-1]))


def _gather(node: OnnxNode) -> LayerDraft:
    x, axis, dtype = node.shape(0), node.get("axis", 0), node.dtype(node.proto.input[0])
    index = node.tensors.value(node.proto.input[1])
    if index is not None and index.size == 1:
        return gather_draft(x, axis, 1, dtype, start=index.item() % x[axis])
    is_weights = node.proto.input[0] in node.tensors.constants
    return lookup_draft(x, axis, math.prod(node.shape(1)), dtype, is_weights)


def _slice(node: OnnxNode) -> LayerDraft:
    """Of several sliced axes the innermost is kept, and the others count as already cut."""
    x, (y,), runs = node.shape(0), node.output_shapes, {}
    with suppress(Unsupported):  # bounds that depend on the data: only their distance is known
        starts = node.integers("starts", 1)
        axes, steps = node.integers("axes", 3) or range(len(starts)), node.integers("steps", 4)
        for axis, start, step in zip(axes, starts, steps or [1] * len(starts), strict=True):
            runs[axis % len(x)] = slice(start, None, step).indices(x[axis])[::2]
    cut = [at for at in range(len(x)) if x[at] != y[at] or runs.get(at, (0, 1)) != (0, 1)]
    axis = max(cut, default=len(x) - 1)
    start, step = runs.get(axis, (0, 1))
    shape, dtype = (*y[:axis], *x[axis:]), node.dtype(node.proto.input[0])
    return gather_draft(shape, axis, y[axis], dtype, start=start, step=step if y[axis] > 1 else 1)


def _expand(node: OnnxNode) -> LayerDraft:
    return expansion_draft(node.shape(0), node.output_shapes[0], node.dtype(node.proto.input[0]))


def _resize(node: OnnxNode) -> LayerDraft:
    x, (y,), mode = node.shape(0), node.output_shapes, node.get("mode", "nearest")
    if x[:2] != y[:2] or len(x) < 3:
        raise Unsupported("Layermark resizes only the axes of an image")
    if mode not in _RESIZE_MODES or node.get("antialias"):
        raise Unsupported("Layermark's resize is nearest or linear, without antialiasing")
    keeps_ratio = node.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    scales = np.ravel(node.get("scales", [], 1 if node.opset < 11 else 2))
    is_whole = all(
        math.isclose(x[axis] * scale, y[axis], rel_tol=1e-6)
        for axis, scale in zip(node.get("axes", range(len(x))), scales, strict=False)
    )
    pairs = zip(x[2:], y[2:], strict=True)
    if keeps_ratio or not is_whole or not all(_reads_as_ours(node, *pair) for pair in pairs):
        raise Unsupported("it samples other points than Layermark's half-pixel centres")
    keys: Keys = {"resize_mode": _RESIZE_MODES[mode]}
    return LayerDraft("resize", tensor_keys(x) | window_keys(output_size=y[2:]) | keys)


def _reads_as_ours(node: OnnxNode, size: int, output: int) -> bool:
    """Conventions often agree: all do on nearest neighbours at a whole factor."""
    steps, is_old = np.arange(min(output, _MOST_COMPARED)), node.opset < 11
    ours = (2 * steps + 1) * size / (2 * output) - 0.5
    places = {
        "half_pixel": ours,
        "half_pixel_symmetric": ours,
        "pytorch_half_pixel": ours * (output > 1),
        "asymmetric": steps * size / output,
        "align_corners": steps * (size - 1) / max(output - 1, 1),
    }
    theirs = places.get(
        node.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    )
    rounding = _ROUNDINGS.get(node.get("nearest_mode", "floor" if is_old else "round_prefer_floor"))
    if theirs is None or rounding is None:
        return False
    if node.get("mode", "nearest") == "nearest":
        ours, theirs = np.floor(ours + 0.5), rounding(theirs)
    return np.array_equal(ours.clip(0, size - 1), theirs.clip(0, size - 1))


GATHERS: Readers = {"Gather": _gather, "Slice": _slice, "Expand": _expand}
READERS: Readers = {
    **GATHERS,
    "Transpose": _transpose,
    "Identity": lambda node: LayerDraft("bypass", tensor_keys(node.shape(0))),
    "Concat": _concat,
    "Split": _split,
    "Pad": _pad,
    "Resize": _resize,
}
