"""ReLU in CUDA C, through cupy.RawKernel. The annotation puts the case on the GPU.

layermark race "activation n=64 c=256 h=56 w=56" --mode inference \
    --with cudnn --with examples/cuda_relu.py:activation
"""

import cupy
import numpy as np

SOURCE = """
extern "C" __global__ void relu(const float *x, float *y, long long size) {
    long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at < size) y[at] = x[at] > 0 ? x[at] : 0;
}
"""
THREADS = 256

relu = cupy.RawKernel(SOURCE, "relu")


def activation(x: cupy.ndarray, y, activation_mode):
    if activation_mode != "relu" or x.dtype != np.float32:
        raise NotImplementedError("only relu in f32")
    blocks = (x.size + THREADS - 1) // THREADS
    relu((blocks,), (THREADS,), (x, y, np.int64(x.size)))  # x and y have the same layout
