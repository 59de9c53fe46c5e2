"""Questions that the vendors' documents and our doubles cannot settle, and cases that do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from layermark.analysis.summary import tally
from layermark.analysis.table import Row
from layermark.config.matrix import Matrix
from layermark.pipeline.direct import BenchRequest

_PLAIN = "convolution n=8 c=64 h=28 w=28 num_output=64"
_WINOGRAD = (f"{_PLAIN} kernel_size=3 pad=1", f"{_PLAIN} kernel_size=5 pad=2")
_PASSES = {"mode": "forward,backward_data,backward_weights", "layout": "nchw"}


@dataclass(frozen=True, eq=False)
class Doubt:
    """The answer is yes if some rows are `ok`, none fails, and none has one of `bad_flags`."""

    name: str
    question: str
    contenders: Sequence[str]
    layers: Sequence[str]
    axes: Mapping[str, str] = field(default_factory=dict)  # as on the command line
    may_refuse: bool = True
    bad_flags: tuple[str, ...] = ("another_failed", "faster_was_wrong")

    @property
    def backends(self) -> list[str]:
        return [contender.split()[0] for contender in self.contenders]

    def matrix(self, device: str) -> Matrix:
        axes = {"mode": "forward", **self.axes, "device": device}
        flags = {name: values.split(",") for name, values in axes.items()}
        return BenchRequest(self.layers, flags | {"backend": list(self.contenders)}).matrix()

    def answer(self, rows: Sequence[Row]) -> str:
        statuses = [row["status"] for row in rows]
        flags = [flag for flag in self.bad_flags if any(flag in row["flags"] for row in rows)]
        allowed = {"ok", "unsupported"} if self.may_refuse else {"ok"}
        holds = "ok" in statuses and set(statuses) <= allowed and not flags
        flagged = f"; flagged {', '.join(flags)}" if flags else ""
        return f"{'yes' if holds else 'NO'} ({tally(statuses)}{flagged})"


REHEARSED = Doubt("rehearsal", "Does a doubt get an answer?", ["onednn"], ["softmax n=1 c=8"])

DOUBTS = (
    Doubt(
        "turns",
        "Do two processes take turns on the card without taking each other for intruders?",
        ["cudnn", "cudnn name=twin"],
        _WINOGRAD[:1],
        {"precision": "f16", "cache": "cold,hot"},
        may_refuse=False,
        bad_flags=("contended", "measured_apart"),
    ),
    Doubt(
        "fused_workspace",
        "Is the margin of workspace enough for a fused call whose plain form needs none?",
        ["cudnn"],
        ["convolution n=1 c=512 h=28 w=28 num_output=128 kernel_size=1 fuse=relu"],
        {"precision": "f16", "layout": "nhwc", "algorithm": "implicit_precomp_gemm"},
        may_refuse=False,
    ),
    Doubt(
        "winograd",
        "Does Winograd with large tiles keep within its allowance?",
        ["cudnn"],
        _WINOGRAD,
        {**_PASSES, "precision": "f32,tf32,f16", "algorithm": "winograd_nonfused"},
    ),
    Doubt(
        "winograd_in_pytorch",
        "Does what PyTorch's search picks keep within the limit, with no allowance?",
        ["torch"],
        _WINOGRAD,
        {**_PASSES, "precision": "f32"},
        may_refuse=False,
    ),
    Doubt(
        "resize_gradient",
        "Is PyTorch's bilinear gradient right in half precision at the largest scale that we run?",
        ["torch"],
        ["resize n=2 c=16 h=28 w=28 resize_mode=bilinear scale_factor=3"],
        {"mode": "backward_data", "precision": "f16,bf16"},
        may_refuse=False,
    ),
    Doubt(
        "attention_tail",
        "Does attention's backward pass run on a key length that is no multiple of 128?",
        ["cudnn_graph"],
        ["attention n=2 c=4 h=200 w=64"],
        {"mode": "backward_data", "precision": "bf16"},
        may_refuse=False,
    ),
    Doubt(
        "wrong_plans",
        "Does the search among many plans of a long sum in half precision end in time, and right?",
        ["cudnn_graph"],
        ["convolution n=32 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1"],
        {"mode": "backward_weights", "precision": "f16", "layout": "nhwc"},
        may_refuse=False,
    ),
)
