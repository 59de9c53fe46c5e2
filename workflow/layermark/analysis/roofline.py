"""Roofs: the best rates of a device, and how far each time is from the least that they allow.

A roof starts at the measured ceiling. A row that runs faster proves that the device can, and
raises it, unless the row's algorithm does less arithmetic than its FLOPs count.
"""

import math
import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import Key, key_of, timed
from layermark.analysis.summary import flags_of, peak_rate
from layermark.analysis.table import Row
from layermark.config.ceilings import MEMORY_COPY
from layermark.core.errors import BadInput
from layermark.layers import parse_layer
from layermark.layers.convolution import Convolution

DEVICE = ("results", "device_name", "threads")
MEMORY = "memory"

_TRANSFORM = re.compile("wino|fft", re.IGNORECASE)
_DIRECT = re.compile("jit|brg|gemm|direct|ref", re.IGNORECASE)
_FAR_ABOVE = 1.25  # tuning and noise do not explain a rate so far above the matrix product's
_MOSTLY_INSIDE = 0.95  # from this share of products inside the image, padding explains nothing


class Roof(NamedTuple):
    tflops: float
    gb_per_s: float
    level: str = MEMORY  # where the data is: memory, or a cache such as L2

    @property
    def ridge(self) -> float:
        """The FLOPs for each byte from which arithmetic is the limit."""
        return 1e3 * self.tflops / self.gb_per_s

    def least_us(self, row: Row) -> float:
        return float(max(row["flops"] / self.tflops / 1e6, row["bytes"] / self.gb_per_s / 1e3))


class Roofs:
    """The best that any backend reached on a device, with as many threads."""

    def __init__(self, result_set: ResultSet) -> None:
        self._result_set = result_set
        self._capacities: dict[Key, dict[str, int]] = {}
        self._products: dict[Key, Row] = {}  # the best, by device and precision
        self._bandwidths: dict[Key, float] = {}  # by device and level
        for row in sorted(timed(result_set.ceilings), key=peak_rate):
            if row["flops"]:
                self._products[key_of(row, *DEVICE, "precision")] = row
            elif row["name"] == MEMORY_COPY:
                self._bandwidths[*key_of(row, *DEVICE), MEMORY] = peak_rate(row)
            elif (level := self._levels(row)[0]) != MEMORY:
                self._bandwidths[*key_of(row, *DEVICE), level] = peak_rate(row)
        self._tflops = {key: peak_rate(row) for key, row in self._products.items()}
        for row in timed(result_set.whole.rows):
            self._raise_to(row)

    def over(self, row: Row) -> Roof | None:
        device, levels = key_of(row, *DEVICE), self._levels(row)
        tflops = self._tflops.get((*device, row["precision"]))
        if not tflops or (*device, MEMORY) not in self._bandwidths:
            return None
        # Data in a cache comes no slower than from the levels behind it. A tie goes to the outer.
        rates = {level: self._bandwidths.get((*device, level), 0) for level in reversed(levels)}
        level = max(rates, key=rates.__getitem__)
        return Roof(tflops, rates[level], level)

    def memory_bandwidth(self, row: Row) -> float | None:
        """In GB/s, of the device on which the row was timed."""
        return self._bandwidths.get((*key_of(row, *DEVICE), MEMORY))

    def share_of(self, row: Row) -> float | None:
        """1 is at the roof. A row is above it only for a reason that `why_above` gives."""
        roof = self.over(row)
        if not (roof and row["median_us"]):
            return None
        return round(float(roof.least_us(row) / row["median_us"]), 6)

    def why_above(self, row: Row) -> str:
        """Why a row lies above its roof. It is empty for any other row."""
        if (self.share_of(row) or 0) <= 1:
            return ""
        return self._saves_arithmetic(row) or "the kernel can skip the products with padding"

    def doubts(self) -> Iterator[str]:
        """A sentence for each reason not to take the ceilings at their word."""
        ceilings = timed(self._result_set.ceilings)
        if busy := dict.fromkeys(r["name"] for r in ceilings if "contended" in flags_of([r])):
            yield f"Ceilings measured on a busy machine may be too low: {', '.join(busy)}."
        for key, row in self._products.items():
            if self._tflops[key] > _FAR_ABOVE * peak_rate(row):
                yield (
                    f"The matrix product in {row['precision']} reached only {peak_rate(row):.3g} "
                    f"TFLOP/s, which is no ceiling: the roof is the best layer's "
                    f"{self._tflops[key]:.3g} TFLOP/s, and the device may do more."
                )

    def _raise_to(self, row: Row) -> None:
        device = key_of(row, *DEVICE)
        if row["layer"] == "network" or (*device, MEMORY) not in self._bandwidths:
            return
        level, rate = (*device, self._levels(row)[0]), row["bytes"] / row["median_us"] / 1e3
        self._bandwidths[level] = max(self._bandwidths.get(level, 0), rate)
        key, tflops = (*device, row["precision"]), row["flops"] / row["median_us"] / 1e6
        if tflops > self._tflops.get(key, math.inf) and not self._saves_arithmetic(row):
            inside = _share_inside_image(row)
            certain = tflops * inside if inside < _MOSTLY_INSIDE else tflops
            self._tflops[key] = max(self._tflops[key], certain)

    def _saves_arithmetic(self, row: Row) -> str:
        if row["layer"] == "network":
            return "a network's layers hand their data on in the cache"
        if row["layer"] != "convolution":
            return ""
        if _TRANSFORM.search(row["implementation"]):
            return "Winograd and FFT kernels do less arithmetic than is counted"
        product = self._products[key_of(row, *DEVICE, "precision")]
        is_far_above = row["flops"] / row["median_us"] / 1e6 > _FAR_ABOVE * peak_rate(product)
        is_named_direct = _DIRECT.search(row["implementation"])
        if is_far_above and not is_named_direct and "contended" not in flags_of([product]):
            return "the kernel does not name its algorithm, which may be Winograd or FFT"
        return ""

    def _levels(self, row: Row) -> list[str]:
        """The innermost level that holds the row's data, and then those behind it."""
        if row["cache"] != "hot":
            return [MEMORY]
        if (key := key_of(row, *DEVICE)) not in self._capacities:
            stack = self._result_set.stack_of(row)
            self._capacities[key] = _capacities(stack["device"] if stack else {}, row["threads"])
        return [
            *(name for name, size in self._capacities[key].items() if row["bytes"] <= size),
            MEMORY,
        ]


def _capacities(device: Row, threads: int | None) -> dict[str, int]:
    """The bytes that each level and those before it hold, for so many threads."""
    if not device.get("caches"):  # a card, or an older folder, gives only its last level
        return {"cache": device.get("cache_bytes") or 0}
    capacities, total = {}, 0
    for cache in device["caches"]:
        total += cache["bytes"] * min(cache["count"], threads or cache["count"])
        capacities[f"L{cache['level']}"] = total
    return capacities


def _share_inside_image(row: Row) -> float:
    """The share of a convolution's products that meet the image, and not its padding."""
    try:
        layer = parse_layer(row["params"])
    except BadInput:  # a row of another release
        return 1
    if not isinstance(layer, Convolution):
        return 1
    return math.prod(
        statistics.fmean(
            0 <= step * axis.stride + tap * axis.dilation - axis.pad < axis.size
            for step in range(axis.steps)
            for tap in range(axis.kernel)
        )
        for axis in layer.axes
    )
