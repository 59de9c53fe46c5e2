"""Scaled dot-product attention: softmax(q k^T / sqrt(head_size) + mask) v, for each head."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, ClassVar, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Dimension, Layer, check_sizes
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Shape
from layermark.core.values import Described, Parser, choice, switch, whole

BOTTOM_RIGHT = "bottom_right"

_MOST_SCORES = 1 << 20  # held at a time
_BY_KEY = ("k", "v", "dk", "dv")  # the other tensors have a row for each query


def _switch_or(*words: str, **synonyms: str) -> Parser[bool | str]:
    """A switch that also takes these words."""
    usual = {"1": "true", "yes": "true", "on": "true", "0": "false", "no": "false", "off": "false"}
    meaning = choice("true", "false", *words, **usual, **synonyms)
    return Described(
        lambda text: word if (word := meaning(text)) in words else switch(word),
        meaning.words,
        meaning.synonyms,
    )


@dataclass(frozen=True, kw_only=True)
class Attention(Layer):
    """The queries are x. With fewer `kv_heads` than `heads`, neighbouring heads share k and v.

    Under `causal`, a query sees the keys up to its own position, and with a `window` only the last
    so many of those. `true` puts the first query at the first key. `bottom_right` puts the last
    query at the last key, as when the keys are a cache that the queries have just been added to.
    """

    kind = "attention"
    is_row_major = True
    follows: ClassVar[Mapping[str, str]] = {
        "kv_length": "query_length",
        "kv_heads": "heads",
        "v_head_size": "head_size",
    }
    examples = (
        "n=2 heads=3 query_length=9 head_size=16",
        "n=2 heads=4 query_length=11 head_size=8 causal=true kv_heads=2",
        "n=1 heads=2 query_length=5 head_size=7 kv_length=13",
        "n=2 heads=2 query_length=6 head_size=8 kv_length=9 causal=true",
        "n=2 heads=4 query_length=3 head_size=8 kv_length=12 kv_heads=2 causal=bottom_right"
        " window=5 v_head_size=16",
        "n=2 heads=6 query_length=1 head_size=8 kv_length=19 kv_heads=2 causal=bottom_right"
        " mask=true",
        "n=2 heads=4 query_length=7 head_size=8 kv_heads=2 causal=true window=4 mask=true",
    )

    heads = Dimension("c")
    """The number of query heads."""
    query_length = Dimension("h")
    """The number of queries in each head."""
    head_size = Dimension("w")
    """The size of each query and key."""

    c: Count = 1
    kv_length: Count
    """The number of keys and values in each head."""
    kv_heads: Count
    """The number of key and value heads. With fewer than `heads`, neighbouring heads share them."""
    v_head_size: Count
    """The size of each value, and so of each output."""
    causal: Annotated[bool | str, _switch_or(BOTTOM_RIGHT, top_left="true")] = False
    """`true` aligns the first query with the first key, and `bottom_right` the last with the
    last."""
    window: Annotated[int, whole(0)] = 0
    """Under `causal`, how many of the latest keys a query sees. 0 is all of them."""
    mask: Annotated[bool, _switch_or(additive="true", none="false")] = False
    """Whether an input `mask` is added to the scores."""

    @property
    def keys_shape(self) -> Shape:
        return (self.n, self.kv_heads, self.kv_length, self.head_size)

    @property
    def values_shape(self) -> Shape:
        return (self.n, self.kv_heads, self.kv_length, self.v_head_size)

    @property
    def mask_shape(self) -> Shape:
        return (self.n, 1, self.query_length, self.kv_length)

    @property
    def output_shape(self) -> Shape:
        return (self.n, self.heads, self.query_length, self.v_head_size)

    @property
    def scale(self) -> float:
        return float(self.head_size**-0.5)

    @property
    def first_position(self) -> int:
        """The position among the keys at which the first query stands."""
        return self.kv_length - self.query_length if self.causal == BOTTOM_RIGHT else 0

    @property
    def seen_keys(self) -> slice:
        """The keys that at least one query sees. A good kernel reads no others."""
        if not self.causal:
            return slice(0, self.kv_length)
        first = max(0, self.first_position - self.window + 1) if self.window else 0
        return slice(first, min(self.first_position + self.query_length, self.kv_length))

    @property
    def seen_pairs(self) -> int:
        """How many pairs of a query and a key count in each head."""
        if not self.causal:
            return self.query_length * self.kv_length
        most = self.window or self.kv_length

        def before(position: int) -> int:
            side = min(position, most)
            return side * (side + 1) // 2 + (position - side) * most

        return before(self.first_position + self.query_length) - before(self.first_position)

    def hides_any_of(self, keys: slice) -> bool:
        """Whether any query is barred from one of `keys`, which must include `seen_keys`."""
        return bool(self.seen_pairs < self.query_length * (keys.stop - keys.start))

    def sees(self, xp: ArrayModule, queries: Array, keys: slice) -> Array:
        """For a causal layer, a matrix that is true where one of `queries` sees one of `keys`."""
        positions, columns = (
            queries[:, None] + self.first_position,
            xp.arange(keys.stop)[keys],
        )
        is_past = columns <= positions
        return is_past & (columns > positions - self.window) if self.window else is_past

    def score_offsets(self, inputs: Arrays, keys: slice) -> Array | None:
        """`causal`, `window` and `mask` as one float32 addend of the scores of `keys`, if any.

        It is for libraries that take one mask. Its shape is [n or 1, 1, queries, keys].
        """
        offsets = inputs["mask"][..., keys].astype(np.float32) if self.mask else None
        if not self.hides_any_of(keys):
            return offsets
        is_seen = self.sees(np, np.arange(self.query_length), keys)[None, None]
        return np.where(is_seen, np.float32(0) if offsets is None else offsets, np.float32(-np.inf))

    def settled(self) -> Self:
        if self.heads % self.kv_heads:
            raise BadKey("kv_heads", f"kv_heads={self.kv_heads} does not divide heads={self.heads}")
        if self.window and not self.causal:
            raise BadKey("window", "window needs causal=true or causal=bottom_right")
        if self.query_length > self.kv_length and (self.window or self.causal == BOTTOM_RIGHT):
            key, setting = (
                ("window", "window") if self.window else ("causal", "causal=bottom_right")
            )
            needed = f"a kv_length of at least query_length={self.query_length}"
            raise BadKey(key, f"{setting} needs {needed}, so that every query sees a key")
        scores_shape = (self.n, self.heads, self.query_length, self.kv_length)
        check_sizes(self.keys_shape, self.values_shape, scores_shape)
        return replace(self, window=0) if self.window >= self.kv_length else self

    def warnings(self) -> list[str]:
        if self.causal is not True or self.kv_length <= self.query_length:
            return []
        return [
            f"with causal=true, attention sees only the first {self.query_length:,} of its "
            f"{self.kv_length:,} keys; for queries that follow a cache, as in a decoding step, "
            "write causal=bottom_right"
        ]

    def inputs(self, mode: Mode) -> dict[str, Input]:
        needed = (self.seen_keys.stop - self.seen_keys.start) / self.kv_length
        is_cache = self.causal == BOTTOM_RIGHT
        # Scores spread by about 1.4, so that a kernel that merely averaged v would be far off.
        given = {
            "x": Input(self.input_shape, scale=2.0),
            "k": Input(self.keys_shape, scale=2.0, needed=needed, is_state=is_cache),
            "v": Input(self.values_shape, needed=needed, is_state=is_cache),
        }
        if self.mask:
            needed = self.seen_pairs / (self.query_length * self.kv_length)
            given["mask"] = Input(self.mask_shape, scale=2.0, needed=needed)
        return given | {"dy": Input(self.output_shape)} if mode.is_backward else given

    def outputs(self, mode: Mode) -> dict[str, Output]:
        def output(shape: Shape, length: int) -> Output:
            terms, typical = self.head_size + length, self.kv_length**-0.5 / 2
            return Output(
                shape, arithmetic=Arithmetic.CURVED_PRODUCTS, terms=terms, typical=typical
            )

        if not mode.is_backward:
            return {"y": output(self.output_shape, self.kv_length)}
        return {
            "dx": output(self.input_shape, self.kv_length),
            "dk": output(self.keys_shape, self.kv_length + self.group_queries),
            "dv": output(self.values_shape, self.kv_length + self.group_queries),
        }

    @property
    def group_queries(self) -> int:
        """The queries of all the heads that share one head of keys."""
        return self.query_length * self.heads // self.kv_heads

    def flops(self, mode: Mode) -> int:
        """Of the matrix products, without hidden pairs and without computing the scores again."""
        per_pair = 2 * (self.head_size + self.v_head_size) * (2 if mode.is_backward else 1)
        return self.n * self.heads * self.seen_pairs * per_pair

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        # The heads that share their keys are one taller matrix of queries.
        batch, specs = len(given["x"]), self.outputs(mode)
        groups = batch * self.kv_heads
        totals = {n: xp.zeros((batch, *s.shape[1:]), given["x"].dtype) for n, s in specs.items()}
        flat = {
            name: array.reshape(groups, -1, array.shape[-1])
            for name, array in (given | totals).items()
            if name != "mask"
        }
        for heads, rows in self._blocks(groups):
            block = {n: a[heads, self.seen_keys if n in _BY_KEY else rows] for n, a in flat.items()}
            queries = xp.arange(self.group_queries)[rows] % self.query_length
            if self.mask:
                samples = xp.arange(groups)[heads, None] // self.kv_heads
                block["mask"] = given["mask"][:, 0, :, self.seen_keys][samples, queries]
            for name, part in self._attend(xp, mode, block, queries).items():
                block[name] += part
        return totals

    def _blocks(self, groups: int) -> Iterator[tuple[slice, slice]]:
        """Several groups of heads or, if one has too many scores, some of its queries."""
        height, rows = self.group_queries, max(1, _MOST_SCORES // self.kv_length)
        step = max(1, rows // height)
        for group, query in product(range(0, groups, step), range(0, height, rows)):
            yield slice(group, group + step), slice(query, query + rows)

    def _attend(self, xp: ArrayModule, mode: Mode, given: Arrays, queries: Array) -> Arrays:
        q, k, v = self.scale * given["x"], given["k"], given["v"]
        scores = q @ k.swapaxes(1, 2)
        if self.mask:
            scores += given["mask"]
        if self.hides_any_of(self.seen_keys):
            scores = xp.where(self.sees(xp, queries, self.seen_keys), scores, -np.inf)
        scores -= scores.max(axis=2, keepdims=True)
        shares = xp.exp(scores)
        shares /= shares.sum(axis=2, keepdims=True)
        if not mode.is_backward:
            return {"y": shares @ v}
        by_score = given["dy"] @ v.swapaxes(1, 2)
        by_score -= (by_score * shares).sum(axis=2, keepdims=True)
        by_score *= shares
        dk, dv = by_score.swapaxes(1, 2) @ q, shares.swapaxes(1, 2) @ given["dy"]
        return {"dx": self.scale * (by_score @ k), "dk": dk, "dv": dv}
