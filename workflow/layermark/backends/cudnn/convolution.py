"""Convolution: each of cuDNN's algorithms is a candidate, in the order of its heuristic."""

import ctypes
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from layermark.backends._shared.gpu_bench import Operand
from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends._shared.nvidia import check_winograd_13x13
from layermark.backends.cudnn._api import ALGORITHMS, CUDNN, AlgorithmTrial, algorithm_constant
from layermark.backends.cudnn._bench import ZERO, CudnnBench
from layermark.backends.kernel import Allowance, Candidate, Kernel
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import Unsupported
from layermark.core.format import F32
from layermark.core.tensors import Spec
from layermark.devices.base import in_turn
from layermark.layers.convolution import Convolution

# Only FMA_MATH rules out tf32. Never ALLOW_CONVERSION, which may turn floats into halves.
_STRICT, _DEFAULT, _TENSOR_OP = "CUDNN_FMA_MATH", "CUDNN_DEFAULT_MATH", "CUDNN_TENSOR_OP_MATH"
_SUFFIXES = {_STRICT: "", _DEFAULT: ":default_math", _TENSOR_OP: ":tensor_op"}
# The fused call has no query of its own, and can want some hundred bytes more than the plain one,
# even where that needs none. It gets this margin, as far as `workspace_limit` allows.
_FUSED_EXTRA_BYTES = 64 << 10


class _Choice(NamedTuple):
    algorithm: str
    math: str

    def __str__(self) -> str:
        return self.algorithm + _SUFFIXES[self.math]


@dataclass(frozen=True)
class _Pass:
    """One of cuDNN's three convolution calls. Each reads two operands and writes a third."""

    bench: CudnnBench
    # By arithmetic. Kernels take turns in a search, so none may change the one that another uses.
    descriptor: Callable[[str], int]
    window: tuple[int, ...]
    name: str
    direction: str
    first: Operand
    second: Operand
    result: Operand
    fused: tuple[int, ...] = ()  # the addend, the bias and the activation

    @property
    def _maths(self) -> tuple[str, ...]:
        return (_STRICT,) if self.bench.precision is Precision.F32 else (_DEFAULT, _TENSOR_OP)

    def _described(self, math: str) -> tuple[int, ...]:
        return self.first[0], self.second[0], self.descriptor(math), self.result[0]

    def _workspace_bytes(self, choice: _Choice) -> int:
        constant = algorithm_constant(self.direction, choice.algorithm)
        query = f"cudnnGetConvolution{self.name}WorkspaceSize"
        size = int(self.bench.ask(query, *self._described(choice.math), constant))
        wanted = size + _FUSED_EXTRA_BYTES if self.fused else size
        limit = self.bench.request.options.workspace_limit
        return wanted if limit is None else max(size, min(wanted, limit))

    @cached_property
    def _advice(self) -> dict[_Choice, bool]:
        """What the heuristic expects to work, best first, and whether each is deterministic."""
        names, maths = ALGORITHMS[self.direction], CUDNN.enums["cudnnMathType_t"]
        trials, count = (AlgorithmTrial * (4 * len(names)))(), ctypes.c_int()
        self.bench.cudnn(
            f"cudnnGetConvolution{self.name}Algorithm_v7",
            *(self.bench.handle, *self._described(self._maths[-1])),
            *(len(trials), ctypes.pointer(count), trials),
        )
        plain = (maths[_DEFAULT], maths[_STRICT])
        varies = CUDNN.enums["cudnnDeterminism_t"]["CUDNN_NON_DETERMINISTIC"]
        return {
            _Choice(names[trial.algo], self._maths[0 if trial.mathType in plain else -1]): (
                trial.determinism != varies
            )
            for trial in trials[: count.value]
            if trial.status == 0
        }

    def candidates(self) -> list[Candidate]:
        every = [_Choice(name, math) for name in ALGORITHMS[self.direction] for math in self._maths]
        found = []
        for choice in dict.fromkeys([*self._advice, *every]):
            with suppress(Unsupported):
                build, size = partial(self._build, choice), self._workspace_bytes(choice)
                traits = (choice.algorithm, size)
                found.append(Candidate(str(choice), build, *traits, is_dnnmarks=choice == every[0]))
        return found

    def _build(self, choice: _Choice, cleanup: ExitStack) -> Kernel:
        bench, size = self.bench, self._workspace_bytes(choice)
        has_large_tiles = choice.algorithm == "winograd_nonfused"
        if has_large_tiles and self.window == (5, 5):
            check_winograd_13x13(bench.precision)
        alpha = ctypes.pointer(ctypes.c_float(_scale(bench)))
        arguments = (
            *(alpha, *self.first, *self.second, self.descriptor(choice.math)),
            algorithm_constant(self.direction, choice.algorithm),
            *(bench.gpu.allocate(size, cleanup), size, ZERO, *self.fused, *self.result),
        )
        if self.fused:
            run = bench.bind("cudnnConvolutionBiasActivationForward", *arguments)
        else:
            convolve = bench.bind(f"cudnnConvolution{self.name}", *arguments)
            run = in_turn(convolve, *bench.bias_steps())
        same = all(holds for c, holds in self._advice.items() if c.algorithm == choice.algorithm)
        allowance = Allowance.WINOGRAD_LARGE_TILES if has_large_tiles else None
        outputs = bench.tensors.outputs
        return Kernel(run, outputs, str(choice), size, deterministic=same, allowance=allowance)


def prepare(layer: Convolution, bench: CudnnBench) -> list[Candidate]:
    return candidates(layer, bench, bench.tensors)


def candidates(
    layer: Convolution, bench: CudnnBench, tensors: Mapping[str, GpuTensor]
) -> list[Candidate]:
    if bench.precision.is_quantised:
        _check_int8(layer, tensors["x"].layout)
    descriptor = cache(partial(_describe, layer, bench))
    weights = bench.filter(tensors["dw" if bench.mode is Mode.BACKWARD_WEIGHTS else "w"])
    upper = bench.operand(tensors["dx" if bench.mode is Mode.BACKWARD_DATA else "x"])
    lower = bench.operand(tensors["dy" if bench.mode.is_backward else "y"])
    # A transposed convolution is the data gradient of a plain one that runs the other way.
    x, y = (lower, upper) if layer.is_transposed else (upper, lower)

    expected = layer.input_shape if layer.is_transposed else layer.output_shape
    shape = (ctypes.c_int * len(expected))()
    query = "cudnnGetConvolutionNdForwardOutputDim"
    bench.cudnn(query, descriptor(_DEFAULT), x[0], weights[0], len(shape), shape)
    if tuple(shape) != expected:
        raise Unsupported("cuDNN pads both ends alike, which gives another output size")

    call = partial(_Pass, bench, descriptor, tuple(layer.window))
    if bench.mode is Mode.BACKWARD_WEIGHTS:
        return call("BackwardFilter", "BWD_FILTER", x, y, weights).candidates()
    fused = _fused_operands(layer, bench, tensors)
    if bench.mode.is_backward != layer.is_transposed:
        return call("BackwardData", "BWD_DATA", weights, y, x).candidates()
    offered = call("Forward", "FWD", x, weights, y, fused).candidates()
    if fused and not layer.activation:  # with any other, cuDNN does not allow the identity
        return [each for each in offered if each.algorithm == "implicit_precomp_gemm"]
    return offered


def _check_int8(layer: Convolution, layout: Layout) -> None:
    if layer.zero_points != "none" or layer.scale_mode != "per_tensor" or not layer.requantize:
        raise Unsupported("cuDNN's int8 has one scale, no zero points and no int32 output")
    if layer.d or layer.is_transposed or any(axis.dilation > 1 for axis in layer.axes):
        raise Unsupported("cuDNN's int8 convolution is 2-D, and neither dilated nor transposed")
    if layer.c % 4 or layer.num_output % 4:
        raise Unsupported("cuDNN's int8 needs its channels, in and out, in multiples of 4")
    if layout is not Layout.NHWC:
        raise Unsupported("cuDNN's int8 convolution is for nhwc only")


def _scale(bench: CudnnBench) -> float:
    return float(bench.request.inputs["scale"][0]) if bench.precision.is_quantised else 1


def _fused_operands(
    layer: Convolution, bench: CudnnBench, tensors: Mapping[str, GpuTensor]
) -> tuple[int, ...]:
    is_quantised = bench.precision.is_quantised
    if not (layer.activation or (is_quantised and layer.bias)):
        return ()
    if layer.fuse == "relu6" or layer.is_transposed:
        raise Unsupported("cuDNN's fused call has ReLU only, and no transposed convolution")
    # The call insists on an addend and a bias. With y as the addend, it could read our NaNs.
    layout, shape = tensors["y"].layout, (1, layer.num_output, *layer.unit_image)
    addend = bench.tensors.add("z", Spec(layer.output_shape, fixed_layout=layout))
    addend.fill(0)
    # It adds the bias after the scale, and so takes that of int8 in floats.
    bias_spec = Spec(shape, format=F32 if is_quantised else None, fixed_layout=layout)
    bias = bench.tensors.add("scaled b", bias_spec)
    given = bench.request.inputs["b"] if layer.bias else np.zeros(shape)
    bias.write(given.reshape(shape).astype(float) * _scale(bench))
    function = "CUDNN_ACTIVATION_RELU" if layer.activation else "CUDNN_ACTIVATION_IDENTITY"
    return (*bench.operand(addend), *bench.operand(bias), bench.activation(function))


def _describe(layer: Convolution, bench: CudnnBench, math: str) -> int:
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
        "CUDNN_DATA_INT32" if bench.precision.sum_format.is_integer else "CUDNN_DATA_FLOAT",
    )
    bench.cudnn("cudnnSetConvolutionGroupCount", descriptor, layer.groups)
    bench.cudnn("cudnnSetConvolutionMathType", descriptor, math)
    return descriptor
