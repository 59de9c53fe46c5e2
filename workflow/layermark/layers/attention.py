"""Scaled dot-product attention: softmax(q k^T / sqrt(head_size)) v, for each head."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import ClassVar, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Dimension, Layer, Switch, check_sizes
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Shape

_MOST_SCORES = 1 << 20  # held at a time
_BY_KEY = ("k", "v", "dk", "dv")  # the other tensors have a row for each query


@dataclass(frozen=True, kw_only=True)
class Attention(Layer):
    """The queries are x. With fewer `kv_heads` than `heads`, neighbouring heads share k and v."""

    kind = "attention"
    is_row_major = True
    follows: ClassVar[Mapping[str, str]] = {"kv_length": "query_length", "kv_heads": "heads"}
    examples = (
        "n=2 heads=3 query_length=9 head_size=16",
        "n=2 heads=4 query_length=11 head_size=8 causal=true kv_heads=2",
        "n=1 heads=2 query_length=5 head_size=7 kv_length=13",
        "n=2 heads=2 query_length=6 head_size=8 kv_length=9 causal=true",
    )

    heads = Dimension("c")
    query_length = Dimension("h")
    head_size = Dimension("w")

    c: Count = 1
    kv_length: Count
    kv_heads: Count
    causal: Switch = False

    @property
    def keys_shape(self) -> Shape:
        return (self.n, self.kv_heads, self.kv_length, self.head_size)

    @property
    def scale(self) -> float:
        return float(self.head_size**-0.5)

    def settled(self) -> Self:
        if self.heads % self.kv_heads:
            raise BadKey("kv_heads", f"kv_heads={self.kv_heads} does not divide heads={self.heads}")
        scores_shape = (self.n, self.heads, self.query_length, self.kv_length)
        check_sizes(self.keys_shape, scores_shape)
        return self

    def inputs(self, mode: Mode) -> dict[str, Input]:
        # Scores spread by about 1.4, so that a kernel that merely averaged v would be far off.
        given = {
            "x": Input(self.input_shape, scale=2.0),
            "k": Input(self.keys_shape, scale=2.0),
            "v": Input(self.keys_shape),
        }
        return given | {"dy": Input(self.input_shape)} if mode.is_backward else given

    def outputs(self, mode: Mode) -> dict[str, Output]:
        def output(shape: Shape, length: int) -> Output:
            terms, typical = self.head_size + length, self.kv_length**-0.5 / 2
            return Output(
                shape, arithmetic=Arithmetic.CURVED_PRODUCTS, terms=terms, typical=typical
            )

        by_query = output(self.input_shape, self.kv_length)
        by_key = output(
            self.keys_shape, self.kv_length + self.query_length * self.heads // self.kv_heads
        )
        return {"dx": by_query, "dk": by_key, "dv": by_key} if mode.is_backward else {"y": by_query}

    def flops(self, mode: Mode) -> int:
        """Of the matrix products, without masked pairs and without computing the scores again."""
        side = min(self.query_length, self.kv_length) if self.causal else 0
        pairs = side * (side + 1) // 2 + (self.query_length - side) * self.kv_length
        return (8 if mode.is_backward else 4) * self.n * self.heads * pairs * self.head_size

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        # The heads that share their keys are one taller matrix of queries.
        groups = len(given["x"]) * self.kv_heads
        flat = {name: array.reshape(groups, -1, self.head_size) for name, array in given.items()}
        specs = self.outputs(mode)
        totals = {
            name: xp.zeros(flat["k" if name in _BY_KEY else "x"].shape, flat["x"].dtype)
            for name in specs
        }
        for heads, queries in self._blocks(groups):
            cuts = {n: heads if n in _BY_KEY else (heads, queries) for n in flat | totals}
            block = {name: array[cuts[name]] for name, array in flat.items()}
            for name, part in self._attend(xp, mode, block, queries.start).items():
                totals[name][cuts[name]] += part
        return {name: totals[name].reshape(-1, *spec.shape[1:]) for name, spec in specs.items()}

    def _blocks(self, groups: int) -> Iterator[tuple[slice, slice]]:
        """Several groups of heads or, if one has too many scores, some of its queries."""
        height, rows = (
            self.query_length * self.heads // self.kv_heads,
            max(1, _MOST_SCORES // self.kv_length),
        )
        step = max(1, rows // height)
        for group, query in product(range(0, groups, step), range(0, height, rows)):
            yield slice(group, group + step), slice(query, query + rows)

    def _attend(self, xp: ArrayModule, mode: Mode, given: Arrays, first_query: int) -> Arrays:
        q, k, v = self.scale * given["x"], given["k"], given["v"]
        shares = self._shares(xp, q @ k.swapaxes(1, 2), first_query)
        if not mode.is_backward:
            return {"y": shares @ v}
        by_score = given["dy"] @ v.swapaxes(1, 2)
        by_score -= (by_score * shares).sum(axis=2, keepdims=True)
        by_score *= shares
        dk, dv = by_score.swapaxes(1, 2) @ q, shares.swapaxes(1, 2) @ given["dy"]
        return {"dx": self.scale * (by_score @ k), "dk": dk, "dv": dv}

    def _shares(self, xp: ArrayModule, scores: Array, first_query: int) -> Array:
        if self.causal:  # query i sees the keys up to i
            queries = (first_query + xp.arange(scores.shape[1])).reshape(-1, 1) % self.query_length
            scores = xp.where(xp.arange(self.kv_length) <= queries, scores, -np.inf)
        scores -= scores.max(axis=2, keepdims=True)
        shares = xp.exp(scores)
        shares /= shares.sum(axis=2, keepdims=True)
        return shares
