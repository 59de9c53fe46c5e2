"""A fully connected layer in C, with a set-up that is not timed. It needs `cc`.

layermark race "fully_connected n=16 c=256 num_output=256" --mode inference --threads 1 \
    --with onednn --with examples/c_fully_connected.py:fully_connected
"""

import ctypes
import subprocess
from tempfile import TemporaryDirectory

import numpy as np

# The source is in this file, so that an edit of it changes the kernel's hash.
SOURCE = """
void product(const float *x, const float *w, float *restrict y, long n, long in, long out) {
    for (long row = 0; row < n; row++, x += in, y += out) {
        for (long j = 0; j < out; j++) y[j] = 0;
        for (long i = 0; i < in; i++)
            for (long j = 0; j < out; j++) y[j] += x[i] * w[i * out + j];
    }
}
"""

with TemporaryDirectory() as folder:
    command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/k.so"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    product = ctypes.CDLL(f"{folder}/k.so").product


def fully_connected(x, w, y):
    if x.dtype != np.float32 or not x.flags.c_contiguous:
        raise NotImplementedError("only f32 in nchw")
    packed = np.ascontiguousarray(w.reshape(len(w), -1).T)  # the weights stay the same; x does not
    pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (x, packed, y)]
    sizes = [ctypes.c_long(size) for size in (len(x), *packed.shape)]
    return lambda: product(*pointers, *sizes)
