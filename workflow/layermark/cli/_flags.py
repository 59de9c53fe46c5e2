"""Flags that several commands take."""

from typing import Annotated

import typer

from layermark.cli._terminal import Axis, axis

Mode = Annotated[Axis, axis("inference, forward, backward_data, backward_weights or backward.")]
Precision = Annotated[Axis, axis("f32 (default), tf32, f16, bf16 or int8.")]
Layout = Annotated[Axis, axis("nchw (default), nhwc, nc1hwc0 or any.")]
Weights = Annotated[Axis, axis("How weights are stored: same, int8, int4, fp8_e4m3 or fp8_e5m2.")]
GroupSize = Annotated[Axis, axis("How many weights share a scale; 128 by default in int4.")]
BatchSize = Annotated[Axis, axis("Replaces the source's n.")]
Threads = Annotated[Axis, axis("For CPU backends; all cores by default.")]
Cache = Annotated[Axis, axis("hot (a CPU's default) or cold (a GPU's).")]
Algorithm = Annotated[
    Axis, axis("For convolution: fastest (default), heuristic, all, dnnmark or a name.")
]
WorkspaceLimit = Annotated[Axis, axis("For convolution: a size such as 256MiB.")]
Device = Annotated[Axis, axis("cpu, gpu or gpu:N; for torch also npu, xpu or mps.")]
RunMode = Annotated[
    str | None,
    typer.Option(
        metavar="MODE",
        help="composed also times a file's layers as one network; standalone does not.",
    ),
]
Conversions = Annotated[
    bool, typer.Option("--conversions", help="Add rows for converting from nchw and back.")
]
Timeout = Annotated[str, typer.Option(metavar="SECONDS", help="For one round of one case.")]

Tolerance = Annotated[
    str, typer.Option(metavar="PERCENT", help="A smaller change counts as the same.")
]
FailOnRegression = Annotated[
    bool,
    typer.Option(
        "--fail-on-regression", help="End with status 1 if a case is slower, or now fails."
    ),
]
FailOnInconclusive = Annotated[
    bool, typer.Option("--fail-on-inconclusive", help="End with status 1 if a case is undecided.")
]
