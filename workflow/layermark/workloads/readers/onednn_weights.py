"""Weight-only formats, as in `--dt=bf16:s4:bf16 --attr-scales=wei:per_ocic:bf16:32x1`."""

import math
import re
from collections.abc import Mapping
from typing import Any

from layermark.core.values import parse_key, whole
from layermark.workloads.readers.draft import Keys
from layermark.workloads.readers.onednn_options import Options, source_types

# By the name of the weights' type. Unsigned integers take the same work as signed ones.
WEIGHT_TYPES = {
    **{"s8": "int8", "s4": "int4", "f8_e4m3": "fp8_e4m3", "f8_e5m2": "fp8_e5m2"},
    **{"u8": "int8", "u4": "int4"},
}
_SCALES = re.compile(r"wei:(?P<mask>\w+)(?::[^:+]*)*?(?::(?P<inputs>\d+)x(?P<outputs>\d+))?")


def has_stored_weights(options: Options) -> bool:
    data, weights, *_ = (*source_types(options), "", "")
    return data in ("f32", "f16", "bf16") and weights in WEIGHT_TYPES


def stored_weights(options: Options, keys: Mapping[str, Any], rank: int) -> tuple[Keys, Options]:
    """A product's keys, and the options that are left over. `rank` is 0 but in a matmul."""
    data, weights, *result = source_types(options)
    inner = _inner_size(keys)
    scales = options.get("scales", "").split("+")
    own = next(filter(None, map(_SCALES.fullmatch, scales)), None)
    group = _group_size(own, inner, rank) if own else inner
    if own and group:
        scales.remove(own[0])
    rest = {**options, "dt": ":".join([data, data, *result]), "scales": "+".join(scales)}
    if rest.get("fpmath", "").partition(":")[0] == data:  # it only lets the weights be widened
        del rest["fpmath"]
    return {"weights": WEIGHT_TYPES[weights], "group_size": group or inner}, rest


def _inner_size(keys: Mapping[str, Any]) -> int:
    axes = ("h" if keys["transpose_a"] else "w") if "transpose_a" in keys else "cdhw"
    return math.prod(int(keys.get(axis, 1)) for axis in axes)


def _group_size(scales: re.Match[str], inner: int, rank: int) -> int | None:
    """None if outputs share their scales in blocks, which no layer's do."""
    if scales["inputs"]:
        size = parse_key("scales", scales["inputs"], whole(1))
        return size if scales["outputs"] == "1" else None
    mask = scales["mask"]
    has_inner_bit = rank > 1 and mask.isdecimal() and int(mask[:9]) >> (rank - 2) & 1
    return 1 if has_inner_bit or mask in ("per_ocic", "per_tensor") else inner
