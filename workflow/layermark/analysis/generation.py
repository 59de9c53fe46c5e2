"""A language model's time to the first token and tokens a second, as its layers bound them."""

from dataclasses import dataclass

from layermark.analysis.breakdown import Breakdown, breakdowns, summed_rounds
from layermark.analysis.estimate import Estimate, estimate_from
from layermark.analysis.result_set import ResultSet
from layermark.analysis.roofline import Roofs
from layermark.analysis.table import Row
from layermark.workloads.workload import Generation


@dataclass(frozen=True)
class TokenBound:
    """One sum of a prefill or of a decoding step. A real runtime adds its own overheads."""

    generation: Generation
    breakdown: Breakdown
    gb_per_s: float | None  # of the device's memory, if that was measured

    @property
    def is_prefill(self) -> bool:
        return self.generation.phase == "prefill"

    @property
    def batch_size(self) -> int:
        return self.breakdown.batch_size or 1

    @property
    def layers_us(self) -> Estimate:
        """The sum, with the interval that its rounds give, moved to be around it."""
        rounds, total = estimate_from(summed_rounds(self.breakdown.parts)), self.breakdown.total_us
        low, high = (end and end * total / rounds.median for end in (rounds.low, rounds.high))
        return Estimate(total, low, high)

    @property
    def memory_us(self) -> float | None:
        """The time to read the weights and the cached keys and values once."""
        return self.gb_per_s and self.breakdown.resident_bytes / self.gb_per_s / 1e3

    def tokens_a_second(self, step_us: float) -> float:
        """Of the whole batch."""
        return 1e6 * self.batch_size / step_us

    @property
    def columns(self) -> Row:
        row = self.generation._asdict() | self.breakdown.columns
        row |= {"layers_us": self.breakdown.total_us, "memory_us": self.memory_us}
        row |= {"resident_bytes": self.breakdown.resident_bytes, "memory_gb_per_s": self.gb_per_s}
        for source in ("layers", "memory"):
            step_us = None if self.is_prefill else row[f"{source}_us"]
            row[f"{source}_tokens_per_s"] = step_us and self.tokens_a_second(step_us)
        return row


def token_bounds(result_set: ResultSet) -> list[TokenBound]:
    sums = [each for each in breakdowns(result_set) if each.step == "inference" and each.generation]
    roofs = Roofs(result_set) if sums else None
    return [
        TokenBound(each.generation, each, roofs.memory_bandwidth(each.rows[0]))
        for each in sums
        if roofs and each.generation
    ]
