"""How long a report of 5,000 rows takes, with every figure in it: python -m benchmarks.reporting

Name a folder to keep the reports, and see how they look.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import LAYERMARK, cost_of
from benchmarks.invented import invent
from layermark.analysis.folder import Results

_EVERY_AXIS = """
backends: [cudnn, onednn]
precisions: [f32, bf16]
threads: [4]
layers:
  - {{suite: [{suites}], batch_sizes: [1, 32], run_mode: composed}}
  - type: convolution
    name: /encoder/stages.3/blocks.11/attention/query_key_value/projection/Conv
    c: [{channels}]
    h: 28
    w: 28
    num_output: 64
    kernel_size: 3
    modes: forward
    batch_sizes: [1, 8]
    layouts: [nchw, nhwc]
    threads: [1, 2, 4]
    cache: [hot, cold]
    algorithm: [fastest, heuristic]
  - {{type: convolution, c: [{channels}], h: 56, w: 56, num_output: 64, kernel_size: 5,
      algorithm: all}}
"""
SMALL = _EVERY_AXIS.format(suites="alexnet", channels="64")
_LARGE = _EVERY_AXIS.format(
    suites="alexnet, vgg16, resnet50, mobilenet_v2",
    channels="4, 8, 16, 32, 64, 96, 128, 256, 512, 1024",
)


def main(folder: Path) -> None:
    seconds = {}
    for name, config in (("small", SMALL), ("large", _LARGE)):
        results = invent(folder / name, config, gaps=0.01)
        seconds[name], megabytes = cost_of(
            *LAYERMARK, "report", str(results), "--out", str(results)
        )
        figures = len(list(results.glob("figures/*.pdf")))
        print(
            f"{len(Results.read(results).rows):,} rows, {figures} figures: {seconds[name]:.1f} s, "
            f"{megabytes:.0f} MB; {seconds[name] / seconds['small']:.2f} times the small report"
        )
    large = str(folder / "large")
    compared, megabytes = cost_of(*LAYERMARK, "compare", large, large)
    print(f"Comparing as many rows: {compared:.1f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
