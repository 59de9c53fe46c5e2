"""The lines that ONEDNN_VERBOSE prints."""

import re
from typing import NamedTuple

from layermark.core.errors import BadInput, Unsupported
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.onednn_descriptor import Problem, parse_problem
from layermark.workloads.readers.onednn_primitives import DRIVERS, draft_of

MARK = "nn_verbose,"
START = re.compile(rf"{MARK}(?:v\d+,)?(?:[\d.]+,)?(?:(\w+),)??(exec|info|create)[:\w]*,")

# After `operation`, and without the time at the end.
_USUAL_FIELDS = (
    "engine,primitive,implementation,prop_kind,memory_descriptors,attributes,auxiliary,problem_desc"
)
_DRIVERS = {
    "convolution": "conv",
    "deconvolution": "deconv",
    "inner_product": "ip",
    "pooling": "pool",
    "pooling_v2": "pool",
    "batch_normalization": "bnorm",
    "layer_normalization": "lnorm",
    "group_normalization": "gnorm",
    "softmax_v2": "softmax",
}
_DIRECTIONS = {
    "forward_training": "fwd_d",
    "forward_inference": "fwd_i",
    "backward_data": "bwd_d",
    "backward_weights": "bwd_w",
    "backward": "bwd_dw",
}
# src_f32::blocked:abcd:f0 in oneDNN 3.2, and src:f32:a:blocked:acdb::f0 today.
_MEMORY = re.compile(r"(?:diff_)?(src|data|dst|wei|bia)[_:](\w+?):(\w*):\w*:(\w*)")


class Execution(NamedTuple):
    text: str
    template: str

    @property
    def fields(self) -> dict[str, str]:
        return dict(zip(self.template.split(","), self.text.split(","), strict=False))

    @property
    def what(self) -> str:
        return self.fields.get("primitive", "graph partition" if not self.template else "line")

    def draft(self) -> LayerDraft:
        if not self.template:
            raise Unsupported("a partition of the graph API does not show its layers")
        fields = self.fields
        if self.text.count(",") != self.template.count(",") or "problem_desc" not in fields:
            raise BadInput("the line is cut short, or mixed with another")
        driver = _DRIVERS.get(self.what, self.what)
        problem = (
            parse_problem(fields["problem_desc"]) if driver in DRIVERS else Problem({}, [], "", 1)
        )
        return draft_of(driver, problem, _options(fields))


class Reader:
    """A header line names the fields of those that follow."""

    def __init__(self) -> None:
        self._template = _USUAL_FIELDS

    def call_in(self, line: str) -> Execution | None:
        if not (start := START.search(line)):
            return None
        component, operation = start.groups()
        text = line[start.end() :].rpartition(",")[0]
        if operation == "exec":
            return Execution(text, self._template) if component != "graph" else Execution("", "")
        if component in (None, "primitive") and "template:" in text and "operation," in text:
            self._template = text.partition("operation,")[2]
        return None


def _options(fields: dict[str, str]) -> dict[str, str]:
    words = f"{fields.get('attributes', '')} {fields.get('auxiliary', '')}".lower().split()
    options = {
        key.removeprefix("attr-"): value for key, _, value in (w.partition(":") for w in words)
    }
    if direction := _DIRECTIONS.get(fields.get("prop_kind", "")):
        options["dir"] = direction
    return options | _tensor_options(fields.get("memory_descriptors", ""))


def _tensor_options(descriptors: str) -> dict[str, str]:
    options, types = {}, list[str]()
    for role, dtype, properties, tag in _MEMORY.findall(descriptors):
        if dtype == "undef":
            continue
        layout = "any" if "a" in properties else tag.lower()
        if role == "bia":
            options["bia-dt"] = dtype
        elif role == "dst" and types:
            options |= {"ddt": dtype, "dtag": layout}
        else:
            types.append(dtype)
            options.setdefault(*(("wtag", tag) if role == "wei" else ("stag", layout)))
    return options | {"sdt": ":".join(types)}
