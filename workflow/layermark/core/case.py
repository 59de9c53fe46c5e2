"""What is measured (a case), and where and how (a run)."""

import shlex
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.contender import Contender
from layermark.core.errors import Unsupported
from layermark.core.layer import Definition, Layer
from layermark.core.tensors import Input, Output, Role, Spec
from layermark.core.values import digest

Placement = tuple[Contender, str]  # with a device

_FEW_WEIGHTS = 2**15  # elements. Fewer are read from memory in about the time that a call takes


def kind_of(device: str) -> str:
    return device.partition(":")[0]


def ordinal_of(device: str) -> int:
    return int(device.partition(":")[2] or 0)


@dataclass(frozen=True)
class Case:
    """One pass of one layer. It knows no backend and no machine."""

    layer: Layer
    mode: Mode
    precision: Precision = Precision.F32
    layout: Layout = Layout.NCHW

    def __post_init__(self) -> None:
        if not self.precision.is_quantised:  # keys that do nothing make no other case
            object.__setattr__(self, "layer", self.layer.without_int8_keys())

    @cached_property
    def id(self) -> str:
        """The same on every machine and in every release."""
        kind, axes = self.layer.kind, (self.mode, self.precision, self.layout)
        keys = sorted(f"{key}={value}" for key, value in self.layer.settings().items())
        shape = "x".join(map(str, self.layer.input_shape))
        return "-".join([kind, shape, *axes, digest(kind, *keys, *axes)])

    @property
    def stored_layout(self) -> Layout:
        """That which a backend gives its tensors."""
        return Layout.NCHW if self.layer.is_row_major else self.layout

    def layout_of(self, spec: Spec) -> Layout:
        """Only data is ever blocked."""
        layout = spec.fixed_layout or self.stored_layout
        return Layout.NCHW if layout is Layout.NC1HWC0 and spec.role is not Role.DATA else layout

    @property
    def definition(self) -> Definition:
        is_quantised = self.precision.is_quantised and not self.mode.is_backward
        return (is_quantised and self.layer.in_int8) or self.layer

    @property
    def weight_formats(self) -> set[str]:
        """The element types of its weights that are stored in groups with scales, if any are."""
        formats = (spec.format for spec in self.layer.inputs(Mode.INFERENCE).values())
        return {each.element for each in formats if each and each.group_size}

    def check_defined(self) -> None:
        if self.weight_formats and self.precision.is_quantised:
            raise Unsupported("weight-only formats need a floating-point precision for the data")
        if self.precision.is_quantised and self.definition is self.layer:
            raise Unsupported("int8 is for inference, in convolution and fully connected")
        if self.weight_formats and self.mode.is_backward:
            raise Unsupported("weight-only formats are for inference, and have no backward pass")

    @property
    def inputs(self) -> dict[str, Input]:
        return self.definition.inputs(self.mode)

    @property
    def outputs(self) -> dict[str, Output]:
        return self.definition.outputs(self.mode)

    @property
    def weights(self) -> dict[str, Input]:
        return {name: spec for name, spec in self.inputs.items() if spec.role is Role.WEIGHTS}

    @property
    def _resident(self) -> list[Input]:
        """The inputs that a model keeps from one step to the next."""
        return [s for s in self.inputs.values() if s.role is Role.WEIGHTS or s.is_state]

    @cached_property
    def resident_bytes(self) -> int:
        """What the pass reads of its weights, and of cached keys and values."""
        return round(sum(s.needed * s.least_bytes(self.precision) for s in self._resident))

    @cached_property
    def is_weight_bound(self) -> bool:
        """Whether those are most of what it moves, so that it matters where they come from.

        Elements are counted, and not bytes, so that the answer is the same in every format.
        """
        kept, scales = self._resident, [s for n, s in self.inputs.items() if n.endswith("_scale")]
        resident = sum(spec.needed * spec.size for spec in kept if spec not in scales)
        others = sum(spec.needed * spec.size for spec in self.inputs.values() if spec not in kept)
        others += sum(spec.size for spec in self.outputs.values())
        return self.layer.kind != "network" and resident >= max(others, _FEW_WEIGHTS)

    def widened(self) -> "Case | None":
        return replace(self, precision=wider) if (wider := self.precision.wider) else None

    @cached_property
    def tables(self) -> set[str]:
        return {name for name, spec in self.inputs.items() if spec.is_table}

    @property
    def flops(self) -> int:
        return self.layer.flops(self.mode)

    @property
    def least_bytes(self) -> int:
        """The traffic of a kernel that reads each input once and writes each output once."""
        read = sum(spec.needed * spec.least_bytes(self.precision) for spec in self.inputs.values())
        return round(read) + sum(spec.least_bytes(self.precision) for spec in self.outputs.values())


@dataclass(frozen=True)
class Options:
    """How a case is run. An option that cannot matter to a run is left at its default."""

    device: str  # cpu; or a kind of card, as gpu for any free one and gpu:N for one of them
    cache: str
    threads: int | None = None
    algorithm: str = "fastest"
    workspace_limit: int | None = None

    def for_part(self, layer: Layer) -> "Options":
        """Those of one layer within a larger run, which has one kernel whatever the whole has."""
        if not layer.has_algorithms:
            return Options(self.device, self.cache, self.threads)
        return replace(self, algorithm="fastest") if self.algorithm == "all" else self

    def stated(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}


@cache
def _setup_digest(contender_id: str, options: Options) -> str:
    return digest(
        contender_id, *sorted(f"{name}={value}" for name, value in options.stated().items())
    )


@dataclass(frozen=True)
class Run:
    """One row of the results."""

    case: Case
    contender: Contender
    options: Options
    # These two come from the run's company, and are no part of what it is.
    may_widen: bool = field(default=False, compare=False)  # if unsupported, for a model's sum
    must_flush: bool = field(default=False, compare=False)  # as a rival does that cannot rotate

    @cached_property
    def id(self) -> str:
        return f"{self.case.id}-{_setup_digest(self.contender.id, self.options)}"

    def __hash__(self) -> int:
        return hash(self.id)  # which a string keeps, where the fields' would be worked out anew

    @property
    def backend(self) -> str:
        return self.contender.backend

    @property
    def placement(self) -> Placement:
        return self.contender, self.options.device

    @property
    def parts(self) -> list["Run"]:
        """Those whose times add up to the same work: unfused, or a network's layers alone."""
        case = self.case
        return [
            Run(replace(case, layer=layer, mode=mode), self.contender, self.options.for_part(layer))
            for layer, mode in case.layer.parts(case.mode)
        ]

    @property
    def rotates(self) -> bool:
        """Whether it is made cold by rotating buffers, rather than by a flush before each call."""
        return self.options.cache == "cold" and self.case.is_weight_bound and not self.must_flush

    def running(self, implementation: str) -> "Run":
        return replace(self, options=replace(self.options, algorithm=implementation.lower()))

    @property
    def repro(self) -> str:
        case = self.case
        axes = {"mode": case.mode, "precision": case.precision, "layout": case.layout}
        words = ["layermark", "bench", str(case.layer), "--backend", self.contender.flag]
        for name, value in (axes | self.options.stated()).items():
            words += [f"--{name.replace('_', '-')}", str(value)]
        return shlex.join(words)
