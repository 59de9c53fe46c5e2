"""Flags that several commands take."""

from typing import Annotated, Any

import typer

from layermark.cli._terminal import Axis, axis
from layermark.config.axes import AXES, default_of
from layermark.core.values import Described


def _axis_flag(name: str, default: str = "") -> Any:
    """The flag of one of the config's axes, with that axis's own words as its help."""
    parser, meaning, _ = AXES[name]
    words = parser.words if isinstance(parser, Described) and not parser.whole_range else ()
    values = f" One of {', '.join(words)}." if words else ""
    return axis(f"{meaning}{values} Default: {default or default_of(name).replace('`', '')}.")


Backend = Annotated[Axis, _axis_flag("backends")]
Mode = Annotated[Axis, _axis_flag("modes", "the source's own, or else forward and backward")]
Precision = Annotated[Axis, _axis_flag("precisions", "the source's own, or else f32")]
Layout = Annotated[Axis, _axis_flag("layouts", "the source's own, or else nchw")]
Weights = Annotated[Axis, _axis_flag("weights")]
GroupSize = Annotated[Axis, _axis_flag("group_size")]
BatchSize = Annotated[Axis, _axis_flag("batch_sizes", "the source's own, or else 1")]
Threads = Annotated[Axis, _axis_flag("threads")]
Cache = Annotated[Axis, _axis_flag("cache")]
Algorithm = Annotated[Axis, _axis_flag("algorithm")]
WorkspaceLimit = Annotated[Axis, _axis_flag("workspace_limit")]
Device = Annotated[Axis, _axis_flag("device")]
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
Timeout = Annotated[
    str, typer.Option(metavar="SECONDS", help="The time limit for one round of one case.")
]

Tolerance = Annotated[
    str, typer.Option(metavar="PERCENT", help="A change smaller than this gets the verdict `same`.")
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
