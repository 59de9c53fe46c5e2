"""What a primitive's options say of its types, layouts and attributes. The names are benchdnn's."""

import re
from collections.abc import Mapping

from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported
from layermark.core.values import parse_key, real, shorten
from layermark.workloads.readers.draft import Keys

Options = Mapping[str, str]

_BYTES = ("s8", "u8")
_LAYOUTS = {
    r"abx|a(b(c(de?)?)?)?|nc(w|hw|dhw)?|tnc": Layout.NCHW,
    r"axb|ac(de?)?b|n(w|hw|dhw)c": Layout.NHWC,
    r"ab(x|c(de?)?)?16b|nc(w|hw|dhw)16c": Layout.NC1HWC0,
}
_number = real("a number", lambda _: True)


def number(options: Options, key: str, default: float = 0) -> float:
    return parse_key(key, options.get(key, str(default)), _number)


def old_attributes(text: str) -> dict[str, str]:
    """From `oscale:2;post_ops:'sum;relu;';`, as oneDNN 1.x wrote attributes, to today's options."""
    found = re.findall(r"\b(\w++)[:=](?:'([^']*)'?|([^;]*))", text)
    return {
        name.replace("_", "-"): (quoted or bare).strip(";").replace(";", "+")
        for name, quoted, bare in found
    }


def source_types(options: Options) -> list[str]:
    """`--dt` and `--cfg` list those of the weights and of the result too."""
    listed = options.get("dt") or options.get("sdt") or options.get("cfg", "")
    return re.findall(r"bf16|[a-z]\d+(?:_e\dm\d)?|[^:]+", listed)


def _types(options: Options) -> list[str]:
    """Of the source first, and of the result last."""
    result = [name for name in [options.get("ddt")] if name and name != "undef"]
    return (source_types(options) or ["f32"] * len(result)) + result


def precision_of(options: Options) -> Precision | None:
    types = _types(options)
    if types and set(types[:2]) <= set(_BYTES):
        return Precision.INT8
    for name in (name for name in types if name not in ("f32", "f16", "bf16")):
        beside = " beside other types" * (name in _BYTES)
        raise Unsupported(f"Layermark has no precision {shorten(name)}{beside}")
    if types[:1] in ([], ["f32"]) and options.get("fpmath", "").startswith("tf32"):
        return Precision.TF32
    return Precision(types[0]) if types else None


def int8_keys(options: Options) -> Keys:
    scales, points = (_by_tensor(options.get(key, "")) for key in ("scales", "zero-points"))
    mask = scales.get("wei") or options.get("oscale", "0").partition(":")[0]
    is_single = mask in ("0", "none", "common", "host_scalar")
    return {
        "requantize": _types(options)[-1] in _BYTES,
        "scale_mode": "per_tensor" if is_single else "per_channel",
        "zero_points": "both" if "wei" in points else "data" if points else "none",
    }


def _by_tensor(attribute: str) -> dict[str, str]:
    """The mask of each tensor in `src:common:2+wei:per_oc`."""
    return dict(re.findall(r"(?:^|[+_])([a-z]{1,16}\d?):(-?[a-z\d]+)", attribute))


def extras(options: Options) -> list[str]:
    """What the primitive does, and its layer does not."""
    types, fpmath = _types(options), options.get("fpmath", "strict").partition(":")[0][:40]
    is_int8 = precision_of(options) is Precision.INT8
    scales = options.get("scales") or not options.get("oscale", "none").startswith("none")
    found = {
        "mixing of types": types[-1] not in (*_BYTES, "s32") if is_int8 else len(set(types)) > 1,
        f"fpmath {fpmath}": fpmath not in ("strict", "tf32"),
        "set of strides": options.get("strides", "").strip(":"),
        "set of scales": scales and not (is_int8 and types[-1] in _BYTES),
        "set of zero points": options.get("zero-points") and not is_int8,
    }
    return [what for what, is_there in found.items() if is_there]


def layout_of(tags: str) -> Layout | None:
    """Of the first tensor. A layout that Layermark cannot name is one that the library chose."""
    tag = tags.partition(":")[0]
    named = (layout for pattern, layout in _LAYOUTS.items() if re.fullmatch(pattern, tag))
    return next(named, Layout.ANY if tag else None)


def axis_order(tag: str, rank: int) -> str:
    """A tag's axes from the outermost in memory to the innermost: `axb` is `acdb` at rank 4."""
    letters = "abcdefghijkl"[:rank]
    return tag.replace("x", "".join(axis for axis in letters if axis not in tag))
