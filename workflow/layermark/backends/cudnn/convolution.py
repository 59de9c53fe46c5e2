"""Convolution, with the fastest algorithm that a timed search finds."""

import ctypes
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple

from layermark.backends.base import Kernel
from layermark.backends.cudnn._api import ALGORITHMS, CUDNN, AlgorithmTrial, algorithm_constant
from layermark.backends.cudnn._bench import ONE, ZERO, Bench, Operand
from layermark.core.axes import Mode, Precision
from layermark.core.errors import Unsupported
from layermark.layers.convolution import Convolution

_TENSOR_OP = "CUDNN_TENSOR_OP_MATH"
_SEARCH_SHARE = 0.8  # of the free memory; cuDNN allocates a little of its own


class _Choice(NamedTuple):
    algorithm: str
    on_tensor_cores: bool

    def __str__(self) -> str:
        return self.algorithm + (":tensor_op" if self.on_tensor_cores else "")


@dataclass(frozen=True)
class _Pass:
    """One of cuDNN's three convolution calls. Each reads two operands and writes a third."""

    bench: Bench
    descriptor: int
    name: str
    direction: str
    first: Operand
    second: Operand
    result: Operand

    def select(self, choice: _Choice) -> int:
        """Set the descriptor's arithmetic, and return the bytes of workspace needed."""
        self.allow(choice.on_tensor_cores)
        described = (self.first[0], self.second[0], self.descriptor, self.result[0])
        constant = algorithm_constant(self.direction, choice.algorithm)
        query = f"cudnnGetConvolution{self.name}WorkspaceSize"
        return int(self.bench.ask(query, *described, constant))

    def allow(self, tensor_cores: bool) -> None:
        # The default arithmetic may use tf32; only FMA_MATH rules it out.
        strict = self.bench.precision is Precision.F32
        math = "CUDNN_FMA_MATH" if strict else _TENSOR_OP if tensor_cores else "CUDNN_DEFAULT_MATH"
        self.bench.cudnn("cudnnSetConvolutionMathType", self.descriptor, math)

    def choices(self) -> list[_Choice]:
        cores = (False,) if self.bench.precision is Precision.F32 else (False, True)
        return [_Choice(name, used) for name in ALGORITHMS[self.direction] for used in cores]

    def fastest(self) -> _Choice:
        request, needs = self.bench.request, {}
        for choice in self.choices():
            with suppress(Unsupported):
                needs[choice] = self.select(choice)
        admitted = {
            choice: size
            for choice, size in needs.items()
            if request.admits(str(choice), choice.algorithm) and request.affords(size)
        }
        if len(admitted) == 1:
            return next(iter(admitted))
        if admitted:
            room = _SEARCH_SHARE * self.bench.gpu.free_bytes()
            fitting = [size for size in admitted.values() if size <= room]
            if not fitting:
                raise MemoryError(f"the least workspace is {min(admitted.values())} bytes")
            for choice in self._ranked(max(fitting)):
                if choice in admitted:
                    return choice
        raise request.nothing_admitted([choice.algorithm for choice in needs])

    def _ranked(self, workspace_bytes: int) -> list[_Choice]:
        """What ran within this workspace, fastest first."""
        bench, names = self.bench, ALGORITHMS[self.direction]
        trials, count = (AlgorithmTrial * (4 * len(names)))(), ctypes.c_int()
        self.allow(tensor_cores=True)  # the search then tries both with and without
        with ExitStack() as cleanup:
            workspace = bench.gpu.allocate(workspace_bytes, cleanup)
            bench.cudnn(
                f"cudnnFindConvolution{self.name}AlgorithmEx",
                *(bench.handle, *self.first, *self.second, self.descriptor, *self.result),
                *(len(trials), ctypes.pointer(count), trials, workspace, workspace_bytes),
            )
        math = CUDNN.enums["cudnnMathType_t"]
        return [
            _Choice(names[trial.algo], trial.mathType == math[_TENSOR_OP])
            for trial in trials[: count.value]
            if trial.status == 0 and trial.mathType in math.values()  # none that converts down
        ]

    def kernel(self) -> Kernel:
        bench, choice = self.bench, self.fastest()
        workspace = bench.scratch(self.select(choice))
        convolve = bench.bind(
            f"cudnnConvolution{self.name}",
            *(ONE, *self.first, *self.second, self.descriptor),
            *(algorithm_constant(self.direction, choice.algorithm), *workspace),
            *(ZERO, *self.result),
        )
        return bench.kernel(str(choice), convolve, *bench.bias_steps())


def prepare(layer: Convolution, bench: Bench) -> Kernel:
    descriptor = _describe(layer, bench)
    weights = bench.filter("dw" if bench.mode is Mode.BACKWARD_WEIGHTS else "w")
    upper = bench.data("dx" if bench.mode is Mode.BACKWARD_DATA else "x")
    lower = bench.data("dy" if bench.mode.is_backward else "y")
    # A transposed convolution is the data gradient of a plain one that runs the other way.
    x, y = (lower, upper) if layer.is_transposed else (upper, lower)

    expected = layer.input_shape if layer.is_transposed else layer.output_shape
    shape = (ctypes.c_int * len(expected))()
    query = "cudnnGetConvolutionNdForwardOutputDim"
    bench.cudnn(query, descriptor, x[0], weights[0], len(shape), shape)
    if tuple(shape) != expected:
        raise Unsupported("cuDNN pads both ends alike, which gives another output size")

    if bench.mode is Mode.BACKWARD_WEIGHTS:
        return _Pass(bench, descriptor, "BackwardFilter", "BWD_FILTER", x, y, weights).kernel()
    if bench.mode.is_backward != layer.is_transposed:
        return _Pass(bench, descriptor, "BackwardData", "BWD_DATA", weights, y, x).kernel()
    return _Pass(bench, descriptor, "Forward", "FWD", x, weights, y).kernel()


def _describe(layer: Convolution, bench: Bench) -> int:
    axes, descriptor = layer.axes, bench.descriptor("Convolution")
    if any(axis.span > axis.size + 2 * axis.pad for axis in axes):
        raise Unsupported("cuDNN pads both ends alike, which leaves no room for the kernel")
    bench.cudnn(
        "cudnnSetConvolutionNdDescriptor",
        descriptor,
        len(axes),
        [axis.pad for axis in axes],
        [axis.stride for axis in axes],
        [axis.dilation for axis in axes],
        "CUDNN_CONVOLUTION" if layer.conv_mode == "convolution" else "CUDNN_CROSS_CORRELATION",
        "CUDNN_DATA_FLOAT",
    )
    bench.cudnn("cudnnSetConvolutionGroupCount", descriptor, layer.groups)
    return descriptor
