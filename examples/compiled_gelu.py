"""GELU by torch.compile, on the CPU or with `--device gpu`. The first call compiles, untimed.

layermark race "activation n=64 c=4096 activation_mode=gelu" --mode inference \
    --with torch --with examples/compiled_gelu.py:activation
"""

import torch


@torch.compile(dynamic=False)
def gelu(x):
    return 0.5 * x * (1 + torch.erf(x * 0.5**0.5))


def activation(x: torch.Tensor, activation_mode):
    if activation_mode != "gelu":
        raise NotImplementedError("only gelu")
    torch.compiler.reset()  # past eight shapes, PyTorch would quietly stop compiling
    return lambda: gelu(x)
