"""Softmax in NumPy: both passes, and the layer's options.

layermark bench "softmax n=64 c=1000" --backend examples/numpy_softmax.py:softmax
"""

import numpy as np


def softmax(x, softmax_algo, softmax_mode, dy=None):
    if softmax_algo == "log" or softmax_mode != "channel":
        raise NotImplementedError("only the plain softmax over the channels")
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    y = powers / powers.sum(axis=1, keepdims=True)
    return y if dy is None else y * (dy - (dy * y).sum(axis=1, keepdims=True))
