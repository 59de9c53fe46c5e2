"""The lines that ONEDNN_VERBOSE prints, and DNNL_VERBOSE and MKLDNN_VERBOSE before it."""

import re
from dataclasses import dataclass

from layermark.core.errors import BadInput, Unsupported
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.onednn_descriptor import Problem, parse_problem
from layermark.workloads.readers.onednn_options import old_attributes
from layermark.workloads.readers.onednn_primitives import DRIVERS, draft_of
from layermark.workloads.readers.scanning import Call, LogFormat, Scanner, Tally

_MARK = "_verbose,"
_START = re.compile(rf"nnl?{_MARK}(?:v\d+,)?(?:[\d.]+,)?(?:(\w+),)??(exec|info|create)([:\w]*),")
# The fields between `exec` and the time, by their number, where no header line names them.
_BEFORE_ENGINES = "primitive,implementation,prop_kind,memory_descriptors,auxiliary,problem_desc"
_TEMPLATES = {
    6: _BEFORE_ENGINES,  # MKL-DNN 0.x
    7: f"engine,{_BEFORE_ENGINES}",  # 1.0 and 1.1
    8: f"engine,{_BEFORE_ENGINES.replace('auxiliary', 'attributes,auxiliary')}",
}
# It ends with the problem. Counting commas from the end would fail on a time such as `0,3127`.
_UP_TO_TIME = re.compile(r"(?:[^,]*+,){5,7}?[a-z]{0,2}\d[^,]*+(?=,\d)")
_MOST_REMEMBERED = 10_000  # lines with timestamps never repeat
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
    "logsoftmax": "softmax",
}
_DIRECTIONS = {
    "forward_training": "fwd_d",
    "forward_inference": "fwd_i",
    "forward_scoring": "fwd_i",
    "backward_data": "bwd_d",
    "backward_weights": "bwd_w",
    "backward": "bwd_dw",
}
# src_f32::blocked:abcd:f0 up to oneDNN 3.2, and src:f32:a:blocked:acdb:STRIDES:f0 today.
_MEMORY = re.compile(
    r"(?:diff_)?(src|data|dst|wei|bia|query)[_:](\w{1,16}?):(\w*):\w*:(\w*)(?::(\d+x[\dx]+))?"
)
# fsrc:nChw8c in MKL-DNN 0.x, where only in:f32_nchw and out:f32_nchw have a type.
_OLD_MEMORY = re.compile(r"\b(?:f(src|data|bia)|(in|out)):(?:([a-z]+\d+)_)?(\w+)")
# MKL-DNN 0.x does not print an activation's parameter, so the usual one is assumed.
_USUAL_ALPHAS = {"eltwise_bounded_relu": "6", "eltwise_elu": "1", "eltwise_linear": "1"}


@dataclass(frozen=True)
class _Execution(Call):
    text: str
    template: str  # empty for a partition of the graph API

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
        if driver not in DRIVERS:
            return draft_of(driver, Problem({}, [], "", 1), {})
        # Up to 2.x, a binary primitive's result follows after a space.
        problem = parse_problem(fields["problem_desc"].partition(" ")[0])
        if driver == "concat" and len(problem.shapes) == 1:
            raise Unsupported("this version's log does not tell which tensors it joins")
        return draft_of(driver, problem, _options(fields))


class _Scanner(Scanner):
    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._template = ""  # a header line names the fields of those that follow
        self._calls: dict[str, _Execution] = {}  # by the line without its time, since most repeat

    def scan(self, line: str, number: int) -> bool:
        if _MARK not in line:
            return False
        if call := self._calls.get(timeless := line.rpartition(",")[0]):
            self.tally.add(call, number)
            return True
        if not (start := _START.search(line)):
            return False
        (component, operation, detail), text = start.groups(), line[start.end() :]
        if operation == "exec" and detail != ":check":
            is_old = line.endswith("mkld", 0, start.start())
            call = _Execution("", "") if component == "graph" else self._execution(text, is_old)
            self.tally.add(call, number)
            if len(self._calls) < _MOST_REMEMBERED and len(line) < 1000:
                self._calls[timeless] = call
        elif component in (None, "primitive") and "template:" in text and "operation," in text:
            self._template = text.partition("operation,")[2].rpartition(",")[0]
            self._calls.clear()
        return True

    def _execution(self, text: str, is_old: bool) -> _Execution:
        if (is_old or not self._template) and (found := _UP_TO_TIME.match(text)):
            return _Execution(found[0], _TEMPLATES[found[0].count(",") + 1])
        template, text = self._template or _TEMPLATES[8], text.rpartition(",")[0]
        if text.count(",") == template.count(",") + 1 and text.rpartition(",")[2].isdecimal():
            text = text.rpartition(",")[0]  # the time has a decimal comma
        return _Execution(text, template)


def _options(fields: dict[str, str]) -> dict[str, str]:
    """The line's fields as benchdnn's options."""
    attributes = fields.get("attributes", "").lower()
    words = f"{attributes} {fields.get('auxiliary', '').lower()}".split()
    options = {
        key.removeprefix("attr-").removesuffix("_mode"): value
        for key, _, value in (word.partition(":") for word in words)
    }
    if ";" in attributes:
        options |= old_attributes(attributes)
    if options.get("alg", "").count(":") == 2:  # eltwise_relu:0:0 in 1.0
        options |= zip(("alg", "alpha", "beta"), options["alg"].split(":"), strict=True)
    options.setdefault("alpha", _USUAL_ALPHAS.get(options.get("alg", ""), "0"))
    if re.fullmatch(r"[0-9]", flags := options.get("flags", "")):  # a set of bits up to 1.1
        options["flags"] = "".join(flag for bit, flag in enumerate("gsr") if int(flags) >> bit & 1)
    if fields.get("primitive") == "logsoftmax":
        options["alg"] = "logsoftmax"
    if direction := _DIRECTIONS.get(fields.get("prop_kind", "")):
        options["dir"] = direction
    if "msk" in options:
        options["mask"] = options["msk"]
    descriptors = fields.get("memory_descriptors", "")
    if _OLD_MEMORY.search(descriptors):
        return options | _old_tensor_options(descriptors, fields.get("implementation", ""))
    return options | _tensor_options(descriptors)


def _tensor_options(descriptors: str) -> dict[str, str]:
    options, types = dict[str, str](), list[str]()
    for role, dtype, properties, tag, strides in _MEMORY.findall(descriptors):
        if dtype == "undef":
            continue
        is_chosen = "a" in properties
        layout = "any" if is_chosen else tag.lower()
        options |= {"strides": strides} if strides else {}
        if role == "bia":
            options["bia-dt"] = dtype
        elif role == "dst" and types:
            options |= {"ddt": dtype, "dtag": layout}
        else:
            types.append(dtype)
            weights = tag if tag.islower() else layout  # a plain order tells of a transposition
            options.setdefault(*(("wtag", weights) if role == "wei" else ("stag", layout)))
    return options | {"sdt": ":".join(types)}


def _old_tensor_options(descriptors: str, implementation: str) -> dict[str, str]:
    """Most lines have no types, so the kernel's name tells them, as in jit_int8:avx512_core."""
    is_int8 = re.search(r"int8|[usx]8s8", implementation)
    options = {"sdt": "s8" if is_int8 else "bf16" if "bf16" in implementation else "f32"}
    for role, end, dtype, tag in _OLD_MEMORY.findall(descriptors):
        if role == "bia":
            options["bia-dt"] = "undef" if tag == "undef" else "f32"
        else:
            prefix = "d" if end == "out" else "s"
            options |= {f"{prefix}tag": tag.lower()} | ({f"{prefix}dt": dtype} if dtype else {})
    return options


LOG = LogFormat(re.compile(_MARK), _START.search, _Scanner)
