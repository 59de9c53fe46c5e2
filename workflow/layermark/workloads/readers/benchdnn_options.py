"""benchdnn's options, from MKL-DNN 0.x to today, under today's names."""

import re

from layermark.workloads.readers.onednn_options import old_attributes

Lists = dict[str, list[str]]  # benchdnn runs each combination of the options' values

# The others say how to run a problem, and not which.
_OPTIONS = (
    *("dir", "dt", "sdt", "ddt", "cfg", "bia-dt", "mb", "tag", "stag", "wtag", "dtag"),
    *("alg", "alpha", "beta", "p", "axis", "flags", "mask"),
    *("post-ops", "fpmath", "strides", "scales", "oscale", "zero-points"),
)
_FORMER_NAMES = {"fmt": "tag", "ifmt": "stag", "ofmt": "dtag", "idt": "sdt", "odt": "ddt"}


def lists_in(option: str, values: str) -> Lists:
    """From `--attr-post-ops='sum;relu',tanh` to `{"post-ops": ["sum+relu", "tanh"]}`."""
    name = option.removeprefix("attr-").replace("_", "-")
    name, values = _FORMER_NAMES.get(name, name), values.replace('"', "").replace("\\", "")
    if name == "attr":  # one option for all attributes, which replaces those before it
        given = old_attributes(values)
        return {
            key: [given.get(key, "")] for key in ("post-ops", "oscale", "scales", "zero-points")
        }
    if name == "merge":
        name, values = "post-ops", values.replace("none", "")
    if name == "cfg":
        values = re.sub(r"_(?!e\dm\d)[a-z_]+", "", values)  # such as f32_wino
        values = re.sub(r"\b([su]8s8[a-z]\d+)s32\b", r"\1", values)  # 0.x adds the accumulator
    if name not in _OPTIONS or (option == "scales" and not re.match(r"\W*[a-z]", values)):
        return {}
    return {
        name: [each.strip(";").replace(";", "+") for each in values.replace("'", "").split(",")]
    }
