"""Convolution. The find step fills MIOpen's database, and each solver there is a candidate.

They run by the immediate calls, since the plain ones name only an algorithm's family.
"""

import ctypes
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from layermark.backends._shared.gpu_bench import Operand
from layermark.backends.kernel import Candidate, Kernel, Tensor
from layermark.backends.miopen._api import MIOPEN, Finding, Solution
from layermark.backends.miopen._bench import MiopenBench
from layermark.backends.miopen._solvers import NAIVE
from layermark.core.axes import Mode, Precision
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array
from layermark.devices.base import in_turn
from layermark.layers.convolution import Convolution

_FAMILIES = {
    value: name.removeprefix("miopenConvolutionAlgo").lower().replace("implicit", "implicit_")
    for name, value in MIOPEN.enums["miopenConvAlgorithm_t"].items()
}
_MOST_SOLVERS = 256
_PEDANTIC_MATH = 1
_TRUE = ("1", "on", "yes", "true", "enable", "enabled")  # as MIOpen reads a variable


@dataclass(frozen=True)
class _Pass:
    """One of MIOpen's three convolutions. Each reads two operands and writes a third."""

    bench: MiopenBench
    outputs: Mapping[str, Tensor]
    descriptor: int
    name: str
    first: Operand
    second: Operand
    result: Operand

    @property
    def _problem(self) -> tuple[int, ...]:
        return self.first[0], self.second[0], self.descriptor, self.result[0]

    def candidates(self) -> list[Candidate]:
        """The find step is slow, and is left out where the choice is already made."""
        request = self.bench.request
        wanted = (request.pinned or request.options.algorithm).lower()
        known = self._solvers()
        if known and wanted in ("heuristic", *(each.implementation.lower() for each in known)):
            return known
        self._find(known)
        return self._solvers()

    def _find(self, known: list[Candidate]) -> None:
        bench = self.bench
        size = bench.ask(f"miopenConvolution{self.name}GetWorkSpaceSize", *self._problem)
        # With dilation that leaves GEMM out, and a find that is short of room records nothing.
        size = max([size, *(each.workspace_bytes for each in known)])
        # Of all the forward calls, this one alone takes x before w.
        read = (*self.second, *self.first) if self.name == "Forward" else self.first + self.second
        findings, tunes = (Finding * len(_FAMILIES))(), False
        with ExitStack() as cleanup:
            bench.miopen(
                f"miopenFindConvolution{self.name}Algorithm",
                *(bench.handle, *read, self.descriptor, *self.result),
                *(len(findings), ctypes.pointer(ctypes.c_int()), findings),
                *(bench.gpu.allocate(size, cleanup), size, tunes),
            )

    def _solvers(self) -> list[Candidate]:
        """Those in the database, fastest first, or else MIOpen's guesses."""
        solutions, count = (Solution * _MOST_SOLVERS)(), ctypes.c_size_t()
        self.bench.miopen(
            f"miopenConvolution{self.name}GetSolution",
            *(self.bench.handle, *self._problem, len(solutions), ctypes.pointer(count), solutions),
        )
        return list(map(self._candidate, solutions[: count.value]))

    def _candidate(self, solution: Solution) -> Candidate:
        number = solution.solution_id
        # The size in the database may be that of an earlier version.
        query = f"miopenConvolution{self.name}GetSolutionWorkspaceSize"
        size = self.bench.ask(query, *self._problem, number)
        name, family = self.bench.libraries.solver_name(number), _FAMILIES[solution.algorithm]
        build = partial(self._build, number, name, size)
        return Candidate(name, build, family, size, is_reference=number in NAIVE)

    def _build(self, number: int, name: str, size: int, cleanup: ExitStack) -> Kernel:
        bench = self.bench
        bench.bind(f"miopenConvolution{self.name}CompileSolution", *self._problem, number)()
        convolve = bench.bind(
            f"miopenConvolution{self.name}Immediate",
            *(*self.first, *self.second, self.descriptor, *self.result),
            *(bench.gpu.allocate(size, cleanup), size, number),
        )
        flags = ("reference_kernel",) if number in NAIVE else ()
        return Kernel(in_turn(convolve, *bench.bias_steps()), self.outputs, name, size, flags)


@dataclass(frozen=True)
class _Flipped:
    """A true convolution's filter, kept as that of the cross-correlation which MIOpen runs."""

    stored: Tensor
    flip: Callable[[Array], Array]

    def poison(self) -> None:
        self.stored.poison()

    def read(self) -> Array:
        return self.flip(self.stored.read())

    def write(self, array: Array) -> None:
        self.stored.write(self.flip(array))


def prepare(layer: Convolution, bench: MiopenBench) -> list[Candidate]:
    if layer.activation:
        raise Unsupported("this backend does not use MIOpen's fusion plans")
    outputs: dict[str, Tensor] = dict(bench.tensors.outputs)
    if "dw" in outputs:
        outputs["dw"] = _Flipped(outputs["dw"], layer.as_correlation)
    elif layer.conv_mode == "convolution":
        bench.tensors["w"].write(layer.as_correlation(bench.request.inputs["w"]))

    make = partial(_Pass, bench, outputs, describe(layer, bench))
    weights = bench.data("dw" if bench.mode is Mode.BACKWARD_WEIGHTS else "w")
    upper = bench.data("dx" if bench.mode is Mode.BACKWARD_DATA else "x")
    lower = bench.data("dy" if bench.mode.is_backward else "y")
    # A transposed convolution is the data gradient of a plain one, as it is inside MIOpen.
    x, y = (lower, upper) if layer.is_transposed else (upper, lower)
    if bench.mode is Mode.BACKWARD_WEIGHTS:
        return make("BackwardWeights", y, x, weights).candidates()
    if bench.mode.is_backward != layer.is_transposed:
        return make("BackwardData", y, weights, x).candidates()
    return make("Forward", weights, x, y).candidates()


def describe(layer: Convolution, bench: MiopenBench) -> int:
    axes, descriptor = layer.axes, bench.descriptor("Convolution")
    # MIOpen checks no size, and answers a kernel that has no room with an output of one.
    if any((a.size + 2 * a.pad - a.span) // a.stride + 1 != a.steps for a in axes):
        raise Unsupported("MIOpen pads both ends alike, which gives another output size")
    bench.miopen(
        "miopenInitConvolutionNdDescriptor",
        *(descriptor, len(axes)),
        [axis.pad for axis in axes],
        [axis.stride for axis in axes],
        [axis.dilation for axis in axes],
        "miopenConvolution",  # which is a cross-correlation
    )
    bench.miopen("miopenSetConvolutionGroupCount", descriptor, layer.groups)
    if "MIOPEN_FIND_MODE" not in os.environ:  # the default mode leaves most solvers out
        bench.miopen("miopenSetConvolutionFindMode", descriptor, "miopenConvolutionFindModeNormal")
    set_attribute = partial(bench.miopen, "miopenSetConvolutionAttribute", descriptor)
    # Otherwise an MI200 rounds the f16 factors of a backward pass to bf16.
    set_attribute("MIOPEN_CONVOLUTION_ATTRIB_FP16_ALT_IMPL", 0)
    if bench.precision is Precision.F32 and bench.libraries.may_have_tf32:
        try:
            set_attribute("MIOPEN_CONVOLUTION_ATTRIB_MATH_TYPE", _PEDANTIC_MATH)
        except RuntimeError:  # this build has no tf32, and would complain aloud each time
            bench.libraries.may_have_tf32 = False
        else:
            for name in ("MIOPEN_TF32_OVERRIDE", "NVIDIA_TF32_OVERRIDE"):  # these beat it
                if os.environ.get(name, "").lower() in _TRUE:
                    raise Unsupported(f"{name} lets MIOpen run f32 in tf32")
    return descriptor
