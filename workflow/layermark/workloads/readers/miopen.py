"""One MIOpenDriver command, as MIOpen logs it or as people type it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import BadInput, Unsupported, warn
from layermark.core.tensors import Shape
from layermark.core.values import shorten, whole
from layermark.layers._windows import Axis
from layermark.workloads.readers.draft import (
    NO_SUCH_LAYER,
    Keys,
    LayerDraft,
    activation_keys,
    instancenorm_keys,
    layernorm_keys,
    part_keys,
    product_keys,
    reduce_keys,
    tensor_keys,
    window_keys,
)
from layermark.workloads.readers.miopen_flags import OPERATIONS, Flags
from layermark.workloads.readers.scanning import Call, LogFormat, Scanner
from layermark.workloads.text import without_shell

_MARK = "MIOpenDriver"
_VERB = rf"({'|'.join(OPERATIONS)})((?:b?fp|int|tf)\w*)?"
# Without the program's name, at the start of a line or of a cell in a Markdown table.
_BARE = re.compile(rf"(?:\|(?:[^|\n]{{0,200}}\|){{0,8}}?)?[ \t`]*(?!cat\s){_VERB}[ \t]+-")
_AFTER_MARK = re.compile(r"""(?:\.exe)?["':]*\s+(\w+\s+[-\u2013\u2014].*|""" + _VERB + "$)")
_DASHES = str.maketrans({"\N{EN DASH}": "-", "\N{EM DASH}": "--"})  # from a word processor

PRECISIONS = {
    "": Precision.F32,
    "fp16": Precision.F16,
    "bfp16": Precision.BF16,
    "int8": Precision.INT8,
}
POOL_MODES = {"max": "max", "avg": "avg_exclude_padding", "avg_in": "avg_include_padding"}
ACTIVATIONS = {
    **{"1": "sigmoid", "2": "tanh", "3": "relu", "4": "soft_relu", "5": "abs", "6": "pow"},
    **{"7": "clipped_relu", "8": "leaky_relu", "9": "elu"},
}
ELTWISE_MODES = {"2": "sum", "3": "prod", "5": "max"}
REDUCE_MODES = {"0": "sum", "1": "prod", "2": "min", "3": "max", "5": "mean", "6": "abs_sum"}
MOST_PARTS = 7  # the driver has a flag for an eighth, and does not read it
SOFTMAX_ALGOS = {"0": "fast", "1": "accurate", "2": "log"}
_LAYOUTS = {"nchw": Layout.NCHW, "ncdhw": Layout.NCHW, "nhwc": Layout.NHWC, "ndhwc": Layout.NHWC}
# MIOpen always writes a flag of each group.
_LOGGED = {"gemm": (), "reduce": (("-D",), ("-R",))}
_USUALLY_LOGGED = (("-F", "--forw"), ("-n", "--input"))
_UNTOLD = {"layernorm": "which axes it normalises", "cat": "which tensors it joins"}
_PASSES = {"0": (Mode.FORWARD, Mode.BACKWARD), "1": (Mode.FORWARD,), "2": (Mode.BACKWARD,)}


@dataclass(frozen=True)
class _Command(Call):
    text: str  # from the verb on
    is_logged: bool
    is_search: bool

    @property
    def what(self) -> str:
        return self.text.split()[0]

    @property
    def is_preparation(self) -> bool:
        return self.is_search

    def draft(self) -> LayerDraft:
        verb, *words = without_shell(self.text).rstrip("\"',").translate(_DASHES).split()
        if not (parts := re.fullmatch(_VERB, verb)):
            raise Unsupported(NO_SUCH_LAYER)
        operation, suffix = parts.groups("")
        if not (precision := PRECISIONS.get(re.sub(r"fp(32)?$", "", suffix))):
            raise Unsupported(f"Layermark has no precision {shorten(suffix)}")
        if self.is_logged and operation in _UNTOLD:
            raise Unsupported(f"MIOpen's log does not tell {_UNTOLD[operation]}")
        needed = _LOGGED.get(operation, _USUALLY_LOGGED) if self.is_logged else ()
        if not all(map(set(words).intersection, needed)):
            raise BadInput("the line is cut short")
        flags = Flags(operation, words, keeps_unknown=self.is_logged)
        draft = _READERS[operation](flags, self.is_logged)
        if precision is Precision.INT8:
            draft = _in_int8(draft)
        elif precision is Precision.F32 and operation == "conv":
            precision = flags.meaning("math_type", {"0": Precision.TF32, "1": precision})
        left_out = [*draft.left_out, *(f"unknown flag {flag[:40]}" for flag in flags.unknown)]
        layout = draft.layout or Layout.NCHW
        return replace(draft, precision=precision, layout=layout, left_out=left_out)


def _command_in(line: str) -> _Command | None:
    before, mark, after = line.rpartition(_MARK)
    if found := mark and _AFTER_MARK.match(after):
        is_logged = "Command [" in before
        command = _Command(found[1], is_logged, "Find" in before.rpartition("[")[2])
        return command if is_logged or " # " not in before else None
    bare = _BARE.match(line)
    return _Command(line[bare.start(1) :], False, False) if bare else None


class MiopenScanner(Scanner):
    def scan(self, line: str, number: int) -> bool:
        if command := _command_in(line):
            self.tally.add(command, number)
        return bool(command)


def _in_int8(draft: LayerDraft) -> LayerDraft:
    """MIOpen gives the accumulators."""
    if draft.kind != "convolution" or Mode.FORWARD not in draft.modes:
        raise Unsupported("int8 is for a convolution's forward pass")
    return replace(draft, keys={**draft.keys, "requantize": False}, modes=[Mode.FORWARD])


def _shape(flags: Flags, axes: str = "hw") -> list[int]:
    return [flags.number("batchsize"), flags.number("in_channels"), *flags.numbers("in", axes)]


def _axes(flags: Flags) -> str:
    return flags.meaning("spatial_dim", {"2": "hw", "3": "dhw"})


def _padding(flags: Flags, shape: list[int], kernel: list[int], stride: list[int]) -> list[int]:
    """Under `same`, MIOpen pads both ends alike and drops an odd cell."""
    pad_mode = flags.meaning("pad_mode", {each: each for each in ("default", "same", "valid")})
    if pad_mode == "default" or 0 in stride:
        return flags.numbers("pad", "dhw"[-len(kernel) :])
    return [axis.same().pad * (pad_mode == "same") for axis in map(Axis, shape[2:], kernel, stride)]


def _convolution(flags: Flags, is_logged: bool) -> LayerDraft:
    axes, groups = _axes(flags), max(flags.number("group_count"), 1)
    is_transposed = flags.meaning("mode", {"conv": False, "group": False, "trans": True})
    kernel, stride, dilation, pad, extra = (
        flags.numbers(stem, axes)
        for stem in ("fil", "conv_stride", "dilation", "pad", "trans_output_pad")
    )
    shape = _shape(flags, axes)
    if not is_transposed and max(dilation) == 1:
        pad = _padding(flags, shape, kernel, stride)
    keys = tensor_keys(shape) | window_keys(
        kernel_size=kernel, stride=stride, pad=pad, dilation=dilation
    )
    keys |= {"groups": groups, "bias": bool(flags.number("bias"))}
    # A log gives the second axis of transposed weights, which is one group's outputs.
    keys["num_output"] = flags.number("out_channels") * (
        groups if is_transposed and is_logged else 1
    )
    if is_transposed:
        keys |= {"conv_mode": "transpose"} | window_keys(output_pad=extra)
    mask = flags.meaning("forw", {str(mask): mask or 7 for mask in range(8)})
    passes = (Mode.FORWARD, Mode.BACKWARD_DATA, Mode.BACKWARD_WEIGHTS)
    modes = [mode for bit, mode in enumerate(passes) if mask >> bit & 1]
    return LayerDraft("convolution", keys, modes, layout=flags.meaning("in_layout", _LAYOUTS))


def _pooling(flags: Flags, is_logged: bool) -> LayerDraft:
    # -W was the width, and is now the whole input.
    tensor = flags["input"] or (flags["in_w"] if "x" in flags["in_w"] else "")
    shape, layout = _tensor(tensor) if tensor else (_shape(flags, _axes(flags)), Layout.NCHW)
    axes = "dhw"[2 - len(shape) :]
    kernel, stride = flags.numbers("win", axes), flags.numbers("pool_stride", axes)
    pad = _padding(flags, shape, kernel, stride)
    keys = tensor_keys(shape) | window_keys(kernel_size=kernel, stride=stride, pad=pad)
    keys["pool_mode"] = flags.meaning("mode", POOL_MODES)
    # A log writes 0 for the backward pass, where the driver would run both.
    passes = _PASSES | {"0": (Mode.BACKWARD,)} if is_logged else _PASSES
    return LayerDraft("pooling", keys, flags.meaning("forw", passes), layout=layout)


def _tensor(text: str) -> tuple[list[int], Layout]:
    """From sizes, with strides or a layout after a comma."""
    found = re.fullmatch(r"(\d+(?:x\d+){3,4})(?:,(?:(\d+(?:x\d+){3,4})|([a-z]+)))?", text.lower())
    if not found or (found[3] and found[3] not in _LAYOUTS):
        raise BadInput(f"{shorten(text)} is not a tensor such as 8x3x32x32,NCHW")
    shape = list(map(whole(1), found[1].split("x")))
    strides = found[2].split("x") if found[2] else []
    is_channels_last = bool(strides) and strides[1] == "1" != strides[-1]
    return shape, Layout.NHWC if is_channels_last else _LAYOUTS[found[3] or "nchw"]


def _batchnorm(flags: Flags, is_logged: bool) -> LayerDraft:
    keys = tensor_keys(_shape(flags, "dhw" if flags.number("in_d") else "hw"))
    keys["batchnorm_mode"] = flags.meaning("mode", {"0": "per_activation", "1": "spatial"})
    is_backward, saves = bool(flags.number("back")), bool(flags.number("save"))
    otherwise = Mode.BACKWARD if is_backward else Mode.FORWARD
    mode = flags.meaning("forw", {"0": otherwise, "1": Mode.FORWARD, "2": Mode.INFERENCE})
    if mode is not Mode.INFERENCE:
        keys["save_intermediates"] = _saves_statistics(flags, mode) if is_logged else saves
    left_out = ["fused activation"] * (flags["activ_mode"] != "0")
    layout = flags.meaning("layout", _LAYOUTS)
    return LayerDraft("batchnorm", keys, [mode], layout=layout, left_out=left_out)


def _saves_statistics(flags: Flags, mode: Mode) -> bool:
    """Older logs swap -s (save) and -r (running averages). Today's do not, and also have -I."""
    saves, runs = bool(flags.number("save")), bool(flags.number("run"))
    if mode is Mode.FORWARD and saves != runs:
        if "inverse_variance" in flags:
            return saves
        warn(
            "a logged bnorm has only one of -s and -r, which older versions of MIOpen swap; "
            "it is read as saving its statistics"
        )
    return saves or runs


def _activation(flags: Flags, _: bool) -> LayerDraft:
    keys, modes = tensor_keys(_shape(flags)), flags.meaning("forw", _PASSES)
    if flags["mode"] == "0":
        return LayerDraft("bypass", keys, modes)
    if flags["mode"] not in ACTIVATIONS:
        raise Unsupported(f"Layermark has no activation like mode {shorten(flags['mode'])}")
    coefficient = flags.real("alpha") if flags["mode"] in ("7", "8", "9") else None
    if flags["mode"] == "6":
        if (flags.real("alpha"), flags.real("beta")) != (0, 1):
            raise Unsupported("Layermark's pow neither shifts nor scales its input")
        coefficient = flags.real("gamma")
    keys |= activation_keys(ACTIVATIONS[flags["mode"]], coefficient)
    return LayerDraft("activation", keys, modes)


def _lrn(flags: Flags, _: bool) -> LayerDraft:
    within, across = "within_channel", "cross_channel_dim1"
    keys: Keys = {"local_size": flags["lrnN"], "k": flags["lrnK"]}
    keys |= {"alpha": flags["alpha"], "beta": flags["beta"]}
    keys["lrn_mode"] = flags.meaning(
        "mode", {"within": within, "cross": across, "0": within, "1": across}
    )
    return LayerDraft("lrn", tensor_keys(_shape(flags)) | keys, flags.meaning("forw", _PASSES))


def _softmax(flags: Flags, _: bool) -> LayerDraft:
    keys = tensor_keys(_shape(flags))
    keys["softmax_algo"] = flags.meaning("algorithm", SOFTMAX_ALGOS)
    keys["softmax_mode"] = flags.meaning("mode", {"0": "instance", "1": "channel"})
    return LayerDraft("softmax", keys, flags.meaning("forw", _PASSES))


def _gemm(flags: Flags, _: bool) -> LayerDraft:
    batch, m, k, n = map(flags.number, ("batch_count", "a_h", "a_w", "b_w"))
    a, b = bool(flags.number("transA")), bool(flags.number("transB"))
    if flags.number("isColMajor"):  # the same memory, read by rows, holds the product B'A'
        m, n, a, b = n, m, b, a
    return LayerDraft("matmul", product_keys((batch, m, k), (batch, k, n), a, b), [Mode.FORWARD])


def _lengths(flags: Flags, name: str) -> Shape:
    if "," in flags[name]:
        raise Unsupported("it states strides or a layout")
    return flags.listed(name, "x")


def _given_shape(flags: Flags, is_logged: bool) -> Shape:
    """A log leaves out the axes that a tensor lacks, and a person sets them to zero."""
    names = [name for name in ("in_d", "in_h", "in_w") if name in flags or not is_logged]
    image = filter(None, map(flags.number, names))
    return (flags.number("batchsize"), flags.number("in_channels"), *image)


def _layernorm(flags: Flags, _: bool) -> LayerDraft:
    keys = layernorm_keys(_lengths(flags, "input"), flags.number("normalized_dim"), is_rms=False)
    return LayerDraft("layernorm", keys | {"epsilon": flags["eps"]}, flags.meaning("forw", _PASSES))


def _rms_norm(flags: Flags, _: bool) -> LayerDraft:
    shape = _given_shape(flags, True) if "batchsize" in flags else _lengths(flags, "input")
    keys = layernorm_keys(shape, -1, is_rms=True) | {"epsilon": flags["eps"]}
    return LayerDraft("layernorm", keys, flags.meaning("forw", _PASSES))


def _groupnorm(flags: Flags, is_logged: bool) -> LayerDraft:
    keys = tensor_keys(_given_shape(flags, is_logged))
    keys = instancenorm_keys(keys, flags.number("num_groups")) | {"epsilon": flags["eps"]}
    return LayerDraft("instancenorm", keys, flags.meaning("forw", _PASSES))


def _tensor_operation(flags: Flags, _: bool) -> LayerDraft:
    if (operation := flags["tensor_op"]) not in ELTWISE_MODES:
        raise Unsupported(f"Layermark has no eltwise_mode like operation {shorten(operation)}")
    keys = tensor_keys(_shape(flags)) | {"eltwise_mode": ELTWISE_MODES[operation]}
    left_out = ["addend of tensorop"] * bool(flags.real("beta"))
    return LayerDraft("eltwise", keys, [Mode.FORWARD], left_out=left_out)


def _reduce(flags: Flags, is_logged: bool) -> LayerDraft:
    if (operation := flags["ReduceOp"]) not in REDUCE_MODES:
        raise Unsupported(f"Layermark has no reduce_mode like operation {shorten(operation)}")
    shape, axes = flags.listed("DimLengths", ","), flags.listed("DimsToReduce", ",")
    # A log lists every axis whose result has a size of one, such as a batch of one.
    axes = tuple(at for at in axes if not (is_logged and shape[at : at + 1] == (1,)))
    keys = reduce_keys(REDUCE_MODES[operation], shape, axes)
    left_out = ["indices of reduce"] * bool(flags.number("IndicesUsed"))
    return LayerDraft("reduce", keys, [Mode.FORWARD], left_out=left_out)


def _cat(flags: Flags, _: bool) -> LayerDraft:
    names = (f"input{number + 1}" for number in range(MOST_PARTS))
    parts = [_lengths(flags, name) for name in names if flags[name]]
    keys = tensor_keys(parts[0]) | part_keys(parts, flags.number("dim"))
    return LayerDraft("concat", keys, [Mode.FORWARD])


_READERS: dict[str, Callable[[Flags, bool], LayerDraft]] = {
    "conv": _convolution,
    "pool": _pooling,
    "bnorm": _batchnorm,
    "activ": _activation,
    "lrn": _lrn,
    "softmax": _softmax,
    "gemm": _gemm,
    "layernorm": _layernorm,
    "t5layernorm": _rms_norm,
    "groupnorm": _groupnorm,
    "tensorop": _tensor_operation,
    "reduce": _reduce,
    "cat": _cat,
}

LOG = LogFormat(re.compile(rf"{_MARK}|\n{_BARE.pattern}"), _command_in, MiopenScanner)
