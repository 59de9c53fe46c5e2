"""Mixture of experts: each token goes through the `top_k` gated MLPs that its router scored best.

    y = sum over those experts of share * w_down(activation(w_gate x) * w_up x)

The shares are the softmax of the chosen scores. The router's own product is a fully connected
layer, whose output is this layer's input `scores`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from layermark.core.axes import Mode
from layermark.core.errors import BadKey
from layermark.core.layer import Count, Dimension, check_sizes
from layermark.core.tensors import Arithmetic, Array, ArrayModule, Arrays, Input, Output, Role, Spec
from layermark.core.values import choice
from layermark.layers._gates import Gated
from layermark.layers._stored_weights import StoredWeights, dequantised

MATRICES = ("w_gate", "w_up", "w_down")
_SKEW = 4  # under a skewed load, only one token in so many goes to other experts than the first


@dataclass(frozen=True, kw_only=True)
class Moe(StoredWeights, Gated):
    kind = "moe"
    examples = (
        "tokens=7 hidden_size=24 intermediate_size=20 num_experts=5 top_k=2",
        "tokens=9 hidden_size=16 intermediate_size=9 num_experts=4 top_k=1 load=skewed"
        " activation_mode=gelu",
        "tokens=1 hidden_size=32 intermediate_size=48 num_experts=4 top_k=3 weights=int8",
        "tokens=5 hidden_size=64 intermediate_size=32 num_experts=3 top_k=2 load=skewed"
        " weights=int4",
    )

    tokens = Dimension("n")
    """The number of tokens."""
    hidden_size = Dimension("c")
    """The size of each token."""

    intermediate_size: Count
    """The width of each expert's MLP."""
    num_experts: Count
    """The number of experts."""
    top_k: Count = 2
    """How many experts each token goes through."""
    load: Annotated[str, choice("even", "skewed")] = "even"
    """`even` deals the tokens to the experts in turn. `skewed` sends three tokens in four to the
    same `top_k` experts."""

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (Mode.INFERENCE, Mode.FORWARD)

    @property
    def inner_sizes(self) -> tuple[int, int]:
        return (self.hidden_size, self.intermediate_size)

    @property
    def active_experts(self) -> int:
        """How many experts get a token. They are the first ones."""
        deals = self.tokens if self.load == "even" else 1 + self.tokens // _SKEW
        return min(self.num_experts, deals * self.top_k)

    def settled(self) -> Self:
        if self.top_k > self.num_experts:
            raise BadKey("top_k", f"top_k={self.top_k} is more than num_experts={self.num_experts}")
        check_sizes((self.num_experts, *self.inner_sizes), (self.tokens, self.num_experts))
        return super().settled()

    def cut_axes(self, tensors: Mapping[str, Spec]) -> dict[str, int]:
        """The reference takes one expert's matrix at a time, which is cut enough."""
        return {}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        def matrices(name: str, outputs: int, inner: int, gain: float) -> dict[str, Input]:
            plain = Input(
                (self.num_experts, outputs, inner),
                Role.WEIGHTS,
                scale=gain * inner**-0.5,
                needed=self.active_experts / self.num_experts,
                is_table=True,
            )
            return self.stored(name, plain)

        # The gates spread by about 1.4, where the activations differ, and y stays near one.
        return {
            "x": Input(self.input_shape),
            "scores": Input((self.tokens, self.num_experts), scale=2.0),
            **matrices("w_gate", self.intermediate_size, self.hidden_size, 4),
            **matrices("w_up", self.intermediate_size, self.hidden_size, 2),
            **matrices("w_down", self.hidden_size, self.intermediate_size, 2),
        }

    def outputs(self, mode: Mode) -> dict[str, Output]:
        terms, arithmetic = sum(self.inner_sizes) + self.top_k, Arithmetic.CURVED_PRODUCTS
        return {"y": Output(self.input_shape, arithmetic=arithmetic, terms=terms, typical=0.1)}

    def flops(self, mode: Mode) -> int:
        """Of the three products of each chosen expert."""
        return 6 * self.tokens * self.top_k * self.hidden_size * self.intermediate_size

    def condition(self, mode: Mode, inputs: Arrays) -> None:
        """Impose the load: the scores of a token's experts are positive, and the rest negative."""
        super().condition(mode, inputs)
        tokens = np.arange(self.tokens)[:, None]
        deals = tokens
        if self.load == "skewed":
            deals = np.where((tokens + 1) % _SKEW, 0, (tokens + 1) // _SKEW)
        chosen = (deals * self.top_k + np.arange(self.top_k)) % self.num_experts
        scores = inputs["scores"]
        scores[...] = -abs(scores)
        scores[tokens, chosen] = -scores[tokens, chosen]

    def shares(self, xp: ArrayModule, scores: Array) -> Array:
        """The weight of each expert in each token's sum. It is zero for those not chosen."""
        least_chosen = xp.sort(scores, axis=1)[:, -self.top_k, None]
        powers = xp.exp(scores) * (least_chosen <= scores)
        return powers / powers.sum(axis=1, keepdims=True)

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        def product(rows: Array, name: str, expert: int) -> Array:
            own = {key: given[key][expert] for key in (name, f"{name}_scale") if key in given}
            return rows @ dequantised(own, name).T

        x, shares = given["x"].reshape(self.tokens, -1), self.shares(xp, given["scores"])
        y = xp.zeros_like(x)
        for expert in range(self.num_experts):
            (tokens,) = xp.nonzero(shares[:, expert])
            if len(tokens):
                gate, up = (product(x[tokens], name, expert) for name in MATRICES[:2])
                hidden = self.gate.curve.value(xp, gate, 0) * up
                y[tokens] += product(hidden, "w_down", expert) * shares[tokens, expert, None]
        return {"y": y.reshape(self.input_shape)}
