"""Numbers as figures, tables and sentences spell them."""

import math
from decimal import Decimal
from typing import NamedTuple

from layermark.analysis.estimate import Estimate, is_informative
from layermark.analysis.speedup import Speedup
from layermark.analysis.table import Row

TIMES = "\N{MULTIPLICATION SIGN}"


class Value(NamedTuple):
    centre: float
    low: float | None = None
    high: float | None = None

    @property
    def reach(self) -> tuple[float, float]:
        return self.centre - (self.low or self.centre), (self.high or self.centre) - self.centre

    def over(self, divisor: float) -> "Value":
        centre, low, high = self
        return Value(centre / divisor, low and low / divisor, high and high / divisor)


def time_unit(microseconds: float) -> tuple[str, float]:
    """Its name, and its size in microseconds."""
    return ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("µs", 1)


def plain(number: float, digits: int = 3) -> str:
    return f"{Decimal(f'{number:.{digits}g}'):,f}"


def format_time(microseconds: float) -> str:
    unit, size = time_unit(float(f"{microseconds:.3g}"))
    return f"{plain(microseconds / size)} {unit}"


def format_ratio(ratio: float) -> str:
    return plain(ratio) + TIMES


def format_bytes(count: float) -> str:
    power = min(3, int(math.log(max(count, 1), 1024) + 1e-9))
    return f"{plain(count / 1024**power)} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def format_share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def time_of(row: Row) -> Value | None:
    return (
        Value(row["median_us"], row["ci_low_us"], row["ci_high_us"]) if row["median_us"] else None
    )


def total_of(estimate: Estimate) -> Value:
    is_shown = is_informative(estimate.low, estimate.high)
    return Value(estimate.median, *(estimate.low, estimate.high) * is_shown)


def ratio_of(speedup: Speedup) -> Value:
    return Value(speedup.ratio, *(speedup.low, speedup.high) * speedup.has_informative_interval)


def supported(value: Value) -> tuple[str, str]:
    """The centre and the interval, to two digits of the interval's width and at most four in all.

    The interval is rounded outwards. Without one, the centre has three digits.
    """
    centre, low, high = value
    leading = math.floor(math.log10(centre))
    if low is None or high is None:
        return _to_place(centre, leading - 2), ""
    width = math.floor(math.log10(high - low)) if high > low else leading - 2
    place = min(leading - 1, max(width - 1, leading - 3))
    step = 10.0**place
    ends = math.floor(low / step + 1e-6) * step, math.ceil(high / step - 1e-6) * step
    return _to_place(centre, place), "\N{EN DASH}".join(_to_place(end, place) for end in ends)


def _to_place(number: float, place: int) -> str:
    return f"{round(number, -place):,.{max(0, -place)}f}"
