"""The sentence that says what a partial sum leaves out."""

from collections import Counter
from collections.abc import Mapping, Sequence

from layermark.layers import KINDS

# These usually hold most of a model's time, so they are named first.
_HEAVY = ("convolution", "fully_connected", "matmul", "attention")
_MOST_NAMED = 4


def describe_omissions(
    missing: Counter[str], totals: Mapping[str, int], verb: str = "timed", why: str = ""
) -> str:
    """For example "Incomplete: 63 of 132 convolutions were not timed, nor 8 Gather operations."

    Both counts are by layer type, and `totals` includes what is missing. Gives "" for a whole sum.
    """
    kinds = [kind for kind, count in missing.most_common() if count > 0]
    if not kinds:
        return ""
    named = sorted(filter(None, kinds), key=lambda kind: kind not in _HEAVY)[:_MOST_NAMED]
    phrases = [_phrase(kind, missing[kind], totals.get(kind, 0)) for kind in named]
    if rest := sum(missing[kind] for kind in kinds if kind not in named):
        phrases.append(f"{rest:,} {'other ' * bool(named)}operation{'s' * (rest > 1)}")
    first, *others = phrases
    were = "was" if (missing[named[0]] if named else rest) == 1 else "were"
    nor = f", nor {_listed(others)}" if others else ""
    return f"Incomplete: {first} {were} not {verb}{nor}{why}."


def _phrase(kind: str, count: int, total: int) -> str:
    if kind not in KINDS:
        noun = f"operation{'s' * (count > 1)}"
        is_operator = " " not in kind  # or else a phrase, such as "mixing of types"
        return f"{count:,} {kind} {noun}" if is_operator else f"{count:,} {noun} ({kind})"
    noun = kind if kind in ("convolution", "matmul", "activation") else f"{kind} layer"
    return f"{count:,} of {total:,} {noun}{'s' * (total > 1)}"


def _listed(phrases: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(phrases[:-1]), phrases[-1])))
