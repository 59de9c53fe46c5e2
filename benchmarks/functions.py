"""Whether the guards skew a time: a function that only calls PyTorch races the `torch` backend."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.markdown import print_goals, print_table
from layermark.api import race

_LEAST_US, _GOAL = 100, 0.03
_LAYERS = (
    "activation n=16 c=16384 activation_mode=gelu",
    "softmax n=128 c=1000",
    "softmax n=1024 c=1000",
    "pooling n=1 c=32 h=56 w=56 kernel_size=2 stride=2",
    "fully_connected n=16 c=512 num_output=512",
    "fully_connected n=128 c=768 num_output=768",
    "convolution n=1 c=32 h=28 w=28 num_output=32 kernel_size=3 pad=1",
    "convolution n=1 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1",
)
# The calls that the backend makes. The set-up only takes views, as the backend's does.
_KERNEL = """
import torch
from torch.nn import functional


def kernel(x: torch.Tensor, **given):
    if "conv_mode" in given:
        w, pad = given["w"], given["pad"]
        return lambda: torch.conv2d(x, w, None, 1, pad)
    if "pool_mode" in given:
        return lambda: torch.max_pool2d(x, 2, 2)
    rows = x.flatten(1)
    if "num_output" in given:
        w = given["w"].flatten(1)
        return lambda: functional.linear(rows, w)
    if "softmax_mode" in given:
        return lambda: torch.softmax(x, 1)
    return lambda: functional.gelu(x)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=100, help="for the whole race")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        (file := Path(folder) / "calls.py").write_text(_KERNEL, encoding="utf-8")
        table = race(
            *_LAYERS,
            contenders=["torch", f"{file}:kernel"],
            mode="inference",
            threads=arguments.threads,
            tolerance=100 * _GOAL,
            max_time=arguments.seconds,
        )
    rows = table[table["case"] != "total"].to_dict("records")
    print_table(
        ("Layer", "`torch`, µs", "Speed-up of the function", "95% interval"),
        (
            (
                f"`{row['params']}`",
                f"{row['old_us']:,.0f}",
                f"{row['speedup']:.3f}",
                f"{row['speedup_low']:.3f} to {row['speedup_high']:.3f}",
            )
            for row in rows
        ),
    )
    worst = max(abs(row["speedup"] - 1) for row in rows if row["old_us"] > _LEAST_US)
    what = f"Largest difference, of layers over {_LEAST_US} µs"
    print_goals((what, f"at most {_GOAL:.0%}", f"{worst:.1%}", worst <= _GOAL))


if __name__ == "__main__":
    main()
