"""Softmax in Triton, with one program for each row.

layermark race "softmax n=4096 c=1000" --mode inference --device gpu \
    --with torch --with examples/triton_softmax.py:softmax

Without a GPU, Triton's interpreter still checks the arithmetic:

layermark check "examples/triton_softmax.py:softmax env.TRITON_INTERPRET=1" "softmax n=2 c=9"
"""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_rows(x, y, length, block: tl.constexpr):
    columns = tl.arange(0, block)
    cells, inside = tl.program_id(0) * length + columns, columns < length
    row = tl.load(x + cells, mask=inside, other=-float("inf")).to(tl.float32)
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(y + cells, powers / tl.sum(powers, axis=0), mask=inside)


def softmax(x: torch.Tensor, y, n, c):
    if x.numel() != n * c:
        raise NotImplementedError("only rows, with h=1 and w=1")
    softmax_rows[(n,)](x, y, c, block=triton.next_power_of_2(c))
