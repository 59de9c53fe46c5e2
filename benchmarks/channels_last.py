"""`onednn` against PyTorch on the CPU, both with channels last, on ResNet-50's convolutions."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from benchmarks.markdown import print_goals, print_table
from benchmarks.sweep import CONVOLUTIONS, THREADS, bench
from layermark.core.contender import Contender
from layermark.measure.process import probe

LEAST_MEAN_SPEEDUP = 1.1
_BACKENDS = ("onednn", "torch")


def report(rows: Sequence[Mapping[str, str]]) -> None:
    ours, peers = ({r["name"]: r for r in rows if r["backend"] == each} for each in _BACKENDS)
    ratios = {n: float(peers[n]["median_us"]) / float(ours[n]["median_us"]) for n in ours}
    print_table(
        ("Case", "Our median, µs", "PyTorch's", "Speed-up", "Our flags", "PyTorch's"),
        (
            (name, row["median_us"], peer["median_us"], f"{ratio:.3f}", row["flags"], peer["flags"])
            for name, ratio in ratios.items()
            for row, peer in [(ours[name], peers[name])]
        ),
    )
    mean = geometric_mean(ratios.values())
    what = f"PyTorch's time over ours, geometric mean of {len(ratios)} cases"
    print_goals((what, f"At least {LEAST_MEAN_SPEEDUP}", f"{mean:.3f}", mean >= LEAST_MEAN_SPEEDUP))


def main() -> None:
    flags = ("--backend", "torch", "--device", "cpu", "--mode", "forward", "--layout", "nhwc")
    _, rows = bench(CONVOLUTIONS, *flags)
    ours, peer = (probe(Contender(name), "cpu")["libraries"][name]["version"] for name in _BACKENDS)
    print(f"oneDNN {ours} against PyTorch {peer}, with {THREADS} threads.\n")
    report(rows)


if __name__ == "__main__":
    main()
