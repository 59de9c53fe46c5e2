"""Rotary embedding: two transforms swap the members of each pair, and two products are summed."""

import numpy as np

from layermark.backends._shared.gpu_bench import Operand
from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench
from layermark.backends.kernel import Kernel
from layermark.core.tensors import Array, Spec
from layermark.layers.rope import Rope


def prepare(layer: Rope, bench: CudnnBench) -> Kernel:
    def constant(name: str, values: Array) -> GpuTensor:
        tensor = bench.tensors.add(name, Spec(values.shape))
        tensor.write(values)
        return tensor

    def members(tensor: GpuTensor, at: slice) -> Operand:
        size, shape = layer.head_size, (layer.tokens, layer.heads, 1, layer.rotary_size // 2)
        return bench.strided(tensor, shape, (layer.heads * size, size, size, at.step), at.start)

    (source, result), (first, second) = bench.tensors.ends, layer.pairs
    straight, crossed = layer.factors(bench.mode, bench.request.inputs)
    swapped = constant("swapped", np.zeros(layer.input_shape, np.float32))
    multiply, y = bench.tensor_operation("CUDNN_OP_TENSOR_MUL"), bench.operand(result)
    steps = [
        bench.move(members(source, a), members(swapped, b))
        for a, b in ((first, second), (second, first))
    ]
    for data, table, kept in (
        (source, constant("straight", straight), ZERO),
        (swapped, constant("crossed", crossed), ONE),
    ):
        factors = (ONE, *bench.operand(data), ONE, *bench.operand(table))
        steps.append(bench.bind("cudnnOpTensor", multiply, *factors, kept, *y))
    return bench.kernel("cudnnTransformTensor+cudnnOpTensor", *steps)
