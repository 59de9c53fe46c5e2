"""MIOpenDriver's flags. The letters and defaults are those of the driver's source."""

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from layermark.core.errors import BadInput
from layermark.core.values import parse_key, real, shorten, suggestion, whole

T = TypeVar("T")

# Each is letter:name=default. One without a default says how to run, and not what.
_COMMON = "F:forw=0 i:iter V:verify t:time w:wall"
_IMAGE = "n:batchsize=100 c:in_channels=3 H:in_h=32 W:in_w=32"
_NORM = "e:eps=0.00001 m:mode"
_FLAGS = {
    "conv": f"""{_IMAGE} !:in_d=32 _:spatial_dim=2 k:out_channels=32 g:group_count=1 m:mode=conv
        @:fil_d=3 y:fil_h=3 x:fil_w=3 #:conv_stride_d=1 u:conv_stride_h=1 v:conv_stride_w=1
        $:pad_d=0 p:pad_h=0 q:pad_w=0 z:pad_mode=default ^:dilation_d=1 l:dilation_h=1
        j:dilation_w=1 %:trans_output_pad_d=0 Y:trans_output_pad_h=0 X:trans_output_pad_w=0
        b:bias=0 I:in_layout=NCHW O:out_layout= f:fil_layout= r:pad_val C:verification_cache
        s:search P:printconv o:dump_output d:in_data e:weights a:in_bias D:dout_data S:solution
        Z:tensor_vect L:vector_length G:gpualloc U:in_cast_type T:out_cast_type R:wei_cast_type
        M:math_type=1""",
    "pool": f"""{_IMAGE} :input= D:in_d=1 d:spatial_dim=2 Z:win_d=3 y:win_h=3 x:win_w=3 m:mode=max
        s:pool_stride_d=1 v:pool_stride_h=1 u:pool_stride_w=1 o:pad_d=0 p:pad_h=0 q:pad_w=0
        z:pad_mode=default r:pad_val M:index_position P:print I:index_type j:in_data k:out_data
        l:dump_root :dinput O:output :doutput""",
    "bnorm": f"""{_IMAGE} n:batchsize=32 D:in_d=0 L:layout=NCHW m:mode=0 b:back=0 s:save=0 r:run=0
        A:alpha B:beta P:printconv I:inverse_variance f:activ_mode=0 x:activ_alpha y:activ_beta
        z:activ_gamma""",
    "activ": f"{_IMAGE} m:mode=3 A:alpha=1 B:beta=1 G:gamma=1",
    "lrn": f"{_IMAGE} N:lrnN=5 A:alpha=0.001 B:beta=0.75 K:lrnK=1 m:mode=within b:back P:printconv",
    "softmax": f"{_IMAGE} a:algorithm=1 m:mode=1 A:alpha=1 B:beta=0",
    "gemm": """F:forw=1 b:batch_count=1 C:isColMajor=0 m:a_h=256 k:a_w=256 n:b_w=256 u:transA=0
        v:transB=0 A:alpha=1 B:beta=0""",
    "layernorm": f"{_NORM} F:forw=1 X:input=100x3x32x32 o:normalized_dim=3",
    "t5layernorm": f"{_NORM} X:input=100x3x32x32 n:batchsize c:in_channels D:in_d H:in_h W:in_w",
    "groupnorm": f"""{_NORM} F:forw=1 n:batchsize=32 c:in_channels=32 D:in_d=14 H:in_h=14
        W:in_w=14 g:num_groups=4""",
    "tensorop": f"{_IMAGE} n:batchsize=64 o:tensor_op=0 A:alpha1 B:alpha2 G:beta=0 v:tensor_val",
    "reduce": """D:DimLengths=100,60,16,240 R:DimsToReduce=0,2 O:ReduceOp=0 I:IndicesUsed=0
        C:CompType N:NanPropagation A:alpha B:beta o:dump_output d:in_data""",
    "cat": """d:dim=0 1:input1=2x32x128x128x128 2:input2=2x32x128x128x128 3:input3 4:input4
        5:input5 6:input6 7:input7 8:input8""",
}
OPERATIONS = tuple(_FLAGS)


@cache
def _table(operation: str) -> tuple[dict[str, str], dict[str, str]]:
    """The name behind each spelling, and the default of each name."""
    names: dict[str, str] = {}
    defaults = {}
    for entry in f"{_COMMON} {_FLAGS[operation]}".split():
        letter, _, rest = entry.partition(":")
        name, _, default = rest.partition("=")
        defaults[name] = default
        names |= {f"--{name}": name} | ({f"-{letter}": name} if letter else {})
    return names, defaults


class Flags:
    def __init__(self, operation: str, words: list[str], keeps_unknown: bool = False) -> None:
        """An unknown flag is a typing error, unless a newer MIOpen logged it: `keeps_unknown`."""
        self.unknown: list[str] = []
        names, defaults = _table(operation)
        self._values: dict[str, str] = {}
        self._defaults = defaults
        if len(words) % 2:
            raise BadInput(f"every flag takes one value, but the line ends in {shorten(words[-1])}")
        for flag, value in zip(words[::2], words[1::2], strict=True):
            if flag not in names and keeps_unknown and flag.startswith("-"):
                self.unknown.append(flag)
                continue
            if flag not in names:
                hint = suggestion(flag, (name for name in names if name.startswith("--")))
                near = f"; {hint}" if hint.endswith("?") else ""
                raise BadInput(f"{operation} has no flag {shorten(flag)}{near}")
            self._values[names[flag]] = value

    def __getitem__(self, name: str) -> str:
        return self._values.get(name, self._defaults[name])

    def __contains__(self, name: str) -> bool:
        """Whether the command gives it."""
        return name in self._values

    def number(self, name: str) -> int:
        return parse_key(f"--{name}", self[name], whole(0))

    def real(self, name: str) -> float:
        return parse_key(f"--{name}", self[name], real("a number", lambda _: True))

    def listed(self, name: str, separator: str) -> tuple[int, ...]:
        return tuple(parse_key(f"--{name}", each, whole(0)) for each in self[name].split(separator))

    def numbers(self, stem: str, axes: str) -> list[int]:
        return [self.number(f"{stem}_{axis}") for axis in axes]

    def meaning(self, name: str, meanings: Mapping[str, T]) -> T:
        if self[name].lower() not in meanings:
            raise BadInput(f"--{name} is {shorten(self[name])}, not one of {', '.join(meanings)}")
        return meanings[self[name].lower()]
