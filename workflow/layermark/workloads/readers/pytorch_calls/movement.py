"""What copies. In PyTorch a transposition or a slice is a view, until `clone` copies it."""

from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import Keys, LayerDraft, tensor_keys, window_keys
from layermark.workloads.readers.model_keys import (
    cast_draft,
    concat_draft,
    lookup_draft,
    pad_draft,
    transpose_draft,
)
from layermark.workloads.readers.pytorch_calls.call import Call, Readers

_PAD_MODES = {"constant": "constant", "reflection": "reflect", "replication": "edge"}
_RESIZES = {
    **{f"{way}{rank}d": "nearest" for way in ("nearest", "nearest_exact") for rank in (1, 2, 3)},
    **dict.fromkeys(("linear1d", "bilinear2d", "trilinear3d"), "bilinear"),
}


def _copy(call: Call) -> LayerDraft:
    x, y = call.get("src", call.x), call.result
    if x.dtype != y.dtype:
        return cast_draft(y.shape, x.dtype, y.dtype)
    if x.shape != y.shape or 0 in x.strides or x.order == y.order:
        return LayerDraft("bypass", tensor_keys(y.shape))
    batch = [0] * (0 not in x.order)  # stays an axis, so that another batch size can scale it
    stored, wanted = batch + x.order, batch + y.order
    return transpose_draft(tuple(x.shape[at] for at in stored), list(map(stored.index, wanted)))


def _concat(call: Call) -> LayerDraft:
    parts, axis = [each.shape for each in call.operands], call.get("dim")
    if call.name == "stack":
        axis %= len(call.result.shape)
        parts = [(*part[:axis], 1, *part[axis:]) for part in parts]
    return concat_draft(parts, axis)


def _pad(call: Call) -> LayerDraft:
    x, margins = call.x.shape, call.get("pad") or call.get("padding")
    margins = [*margins, *[0] * (2 * len(x) - len(margins))]  # from the last axis to the first
    before, after = margins[-2::-2], margins[::-2]
    return pad_draft(x, before, after, _PAD_MODES[call.name.split("_")[0]], call.get("value", 0))


def _resize(call: Call) -> LayerDraft:
    x, y, way = call.x.shape, call.result.shape, call.name.removeprefix("upsample_")
    is_whole = all(output % size == 0 for size, output in zip(x, y, strict=True))
    if call.get("align_corners") or (way[:-2] == "nearest" and not is_whole):
        raise Unsupported("it samples other points than Layermark's half-pixel centres")
    keys: Keys = {"resize_mode": _RESIZES[way]}
    return LayerDraft("resize", tensor_keys(x) | window_keys(output_size=y[2:]) | keys)


def _index(call: Call) -> LayerDraft:
    x, *indices = call.operands
    if len(indices) != 1 or indices[0].dtype == "bool":
        raise Unsupported("Layermark's gather takes one tensor of positions along one axis")
    axis = call.get("indices").index(indices[0]) if call.name == "index" else call.get("dim", 0)
    return lookup_draft(x.shape, axis, indices[0].size, x.dtype, not x.follows_input)


READERS: Readers = {
    **dict.fromkeys(("clone", "copy", "to_copy"), _copy),
    **dict.fromkeys(("cat", "stack"), _concat),
    "constant_pad_nd": _pad,
    **{f"{way}_pad{rank}d": _pad for way in ("reflection", "replication") for rank in (1, 2, 3)},
    **{f"upsample_{way}": _resize for way in _RESIZES},
    **dict.fromkeys(("index", "index_select", "embedding"), _index),
}
