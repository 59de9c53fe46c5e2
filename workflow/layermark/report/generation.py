"""A language model's bounds, as lines of the terminal's summary."""

from collections.abc import Sequence

from layermark.analysis.generation import TokenBound
from layermark.report.numbers import format_bytes, format_time, plain


def generation_lines(bounds: Sequence[TokenBound]) -> list[str]:
    """A heading for each model, setup and batch size, and a line for each of its sums."""
    groups: dict[str, list[TokenBound]] = {}
    for each in bounds:
        title = f"{each.generation.model} on {each.breakdown.setup}, batch size {each.batch_size}:"
        groups.setdefault(title, []).append(each)
    rates = " or ".join(dict.fromkeys(plain(each.gb_per_s) for each in bounds if each.gb_per_s))
    memory = (
        f"Memory bandwidth was measured at {rates} GB/s."
        if rates
        else "Memory bandwidth was not measured, so its bound is not shown."
    )
    lines = [f"These bounds come from the layers alone, without a runtime's overheads. {memory}"]
    for title, own in groups.items():
        lines += [title, *(f"  {_sentence(each)}" for each in own)]
    return lines


def _sentence(bound: TokenBound) -> str:
    breakdown, memory_us, length = bound.breakdown, bound.memory_us, bound.generation.length
    read = format_bytes(breakdown.resident_bytes)
    if bound.is_prefill:
        time = format_time(breakdown.total_us)
        text = f"Time to the first token (prompt {length:,}): at least {time}"
        need = memory_us and format_time(memory_us)
        text += f". Reading {read} from memory would alone take {need}." if need else "."
    else:
        rate = plain(bound.tokens_a_second(breakdown.total_us))
        text = f"Decoding (context {length:,}): at most {rate} tokens a second"
        text += " over the batch" * (bound.batch_size > 1)
        allowed = memory_us and plain(bound.tokens_a_second(memory_us))
        text += f". Memory alone would allow {allowed}, at {read} a step." if allowed else "."
    text += f" {breakdown.widening}" * bool(breakdown.widening)
    if breakdown.incomplete:
        return f"Incomplete, so too optimistic. {text}"
    is_cached = memory_us and breakdown.total_us < memory_us
    return text + " The layers beat memory, since they were timed in the cache." * bool(is_cached)
