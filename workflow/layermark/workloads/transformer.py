"""A transformer's layers, as Hugging Face builds them. Outside attention, each token is a row."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.layers import split_layer
from layermark.workloads.readers.draft import WITHOUT_IT
from layermark.workloads.source_layer import make_source_layer
from layermark.workloads.workload import Skipped, Workload


class Experts(NamedTuple):
    number: int
    top_k: int
    intermediate_size: int
    blocks: int  # how many blocks have them in place of a plain MLP
    shared_size: int = 0  # of an MLP that every token goes through besides


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """What decides a transformer's layers. The defaults are Llama's."""

    blocks: int
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    heads: int
    kv_heads: int
    head_size: int
    rotary_size: int  # 0 if it has a table of positions instead
    positions: int  # the longest sequence that it was made for
    is_encoder: bool = False
    token_types: int = 0
    norm: str = "rms"
    epsilon: float = 1e-5
    activation: str = "silu"
    is_gated: bool = True
    biased: frozenset[str] = frozenset()  # of qkv, output, mlp and logits
    is_fused: bool = False  # one product gives q, k and v, and one gives the gate and up
    is_tied: bool = False  # the logits use the embedding's table
    is_parallel: bool = False  # attention and the MLP read the same norm
    normalises_heads: bool = False  # of queries and keys
    normalises_outputs: bool = False  # of attention and the MLP, before they are added
    scales_embedding: bool = False
    caps_scores: bool = False
    caps_logits: bool = False
    window: int = 0
    windowed_blocks: int = 0
    experts: Experts | None = None


@dataclass(frozen=True)
class Stack:
    """Adds layers to a workload, for sequences of `tokens` new tokens."""

    workload: Workload
    model: Architecture
    tokens: int
    context: int = 0  # in decoding, the keys that a token attends to, with its own
    times: int = 1  # how many blocks each layer stands for
    modes: tuple[Mode, ...] = field(default=(), kw_only=True)
    splits_gate: bool = field(default=False, kw_only=True)  # into an activation and a product

    def repeated(self, times: int) -> "Stack":
        return replace(self, times=times)

    def add(self, name: str, quoted: str, rows: int | None = None, is_tied: bool = False) -> None:
        """`rows` is its n for each sequence of a batch: one a token, if it is left out."""
        if not self.times:
            return
        kind, keys = split_layer(quoted)
        keys |= {"name": name, "n": str(self.tokens if rows is None else rows)}
        item = make_source_layer(kind, keys, self.workload.at(), source=self.workload.name)

        def at_batch(batch: int) -> Layer:
            return item.layer.with_batch(item.layer.n * batch)

        own = replace(item, count=self.times, modes=self.modes, is_tied=is_tied)
        self.workload.items.append(replace(own, states_batch=False, scaling=at_batch))

    def skip(self, what: str, reason: str = WITHOUT_IT) -> None:
        self.workload.skipped.append(Skipped(what, reason, self.workload.at(), self.times))

    def linear(
        self, name: str, inputs: int, outputs: int, part: str = "", rows: int | None = None
    ) -> None:
        keys = f"c={inputs} num_output={outputs} bias={part in self.model.biased}"
        self.add(name, f"fully_connected {keys}", rows)

    def norm(self, name: str, size: int = 0, rows: int | None = None) -> None:
        keys = f"layernorm_mode={self.model.norm} epsilon={self.model.epsilon}"
        self.add(name, f"layernorm c={size or self.model.hidden_size} {keys}", rows)

    def sum(self, name: str) -> None:
        self.add(name, f"eltwise c={self.model.hidden_size}")

    def embedding(self, name: str, entries: int, is_tied: bool = False) -> None:
        keys = f"vocab_size={entries} num_output={self.model.hidden_size}"
        self.add(name, f"embedding {keys}", is_tied=is_tied)


def decoder(net: Stack) -> None:
    """As in generation, only each sequence's last token gets logits."""
    model = net.model
    net.embedding("embedding", model.vocab_size, model.is_tied)
    if model.scales_embedding:
        scale = f"activation_mode=linear coef={model.hidden_size**0.5:.4g}"
        net.add("embedding_scale", f"activation c={model.hidden_size} {scale}")
    if not model.rotary_size:
        net.embedding("positions", model.positions)
        net.sum("positions_add")
    decoder_blocks(net.repeated(model.blocks))
    net.norm("final_norm")
    net.linear("logits", model.hidden_size, model.vocab_size, "logits", rows=1)
    if model.caps_logits:  # cap * tanh(logits / cap)
        net.add("logits_tanh", f"activation c={model.vocab_size} activation_mode=tanh", rows=1)
        scale = f"activation c={model.vocab_size} activation_mode=linear"
        net.repeated(2).add("logits_scale", scale, rows=1)


def decoder_blocks(net: Stack, keeps_cache: bool = True) -> None:
    model = net.model
    net.norm("attention_norm")
    _attention(net, keeps_cache)
    if model.normalises_outputs:
        net.norm("output_norm")
    net.sum("output_add")
    if not model.is_parallel:
        net.norm("mlp_norm")
    sparse = model.experts.blocks if model.experts else 0
    _mlp(net.repeated(net.times - sparse), model.intermediate_size)
    if model.experts:
        _experts(net.repeated(sparse), model.experts)
    if model.normalises_outputs:
        net.norm("down_norm")
    net.sum("down_add")


def _attention(net: Stack, keeps_cache: bool) -> None:
    model, size = net.model, net.model.head_size
    heads = {"query": model.heads, "key": model.kv_heads, "value": model.kv_heads}
    for role, count in ({"qkv": sum(heads.values())} if model.is_fused else heads).items():
        net.linear(role, model.hidden_size, count * size, "qkv")
    for role in ("query", "key"):
        if model.normalises_heads:
            net.norm(f"{role}_norm", size, net.tokens * heads[role])
        if model.rotary_size:
            keys = f"heads={heads[role]} head_size={size} rotary_size={model.rotary_size}"
            net.add(f"{role}_rope", f"rope {keys}")
    if keeps_cache:
        net.repeated(2 * net.times).add("cache_write", f"bypass c={model.kv_heads * size}")
    shape = f"heads={model.heads} kv_heads={model.kv_heads} query_length={net.tokens} w={size}"
    windows = Counter({0: net.times - model.windowed_blocks})
    windows[model.window] += model.windowed_blocks
    for window, blocks in windows.items():
        if net.context:  # a block with a window keeps only that many keys
            keys = f"causal=bottom_right kv_length={min(net.context, window or net.context)}"
        else:
            keys = f"causal=true window={window}"
        name = "window_attention" if window else "attention"
        net.repeated(blocks).add(name, f"attention {shape} {keys}", rows=1)
    if model.caps_scores:
        net.skip("soft cap of attention")
    net.linear("output", model.heads * size, model.hidden_size, "output")


def _mlp(net: Stack, size: int, prefix: str = "") -> None:
    model = net.model
    function = f"c={size} activation_mode={model.activation}"
    products = {"up": size, "gate": size} if model.is_gated else {"up": size}
    if model.is_gated and model.is_fused:
        products = {"gate_up": 2 * size}
    for role, outputs in products.items():
        net.linear(prefix + role, model.hidden_size, outputs, "mlp")
    if model.is_gated and not net.splits_gate:
        net.add(f"{prefix}gating", f"gated_activation {function}")
    else:
        net.add(prefix + model.activation, f"activation {function}")
        if model.is_gated:
            net.add(f"{prefix}gating", f"eltwise c={size} eltwise_mode=prod")
    net.linear(f"{prefix}down", size, model.hidden_size, "mlp")


def _experts(net: Stack, experts: Experts) -> None:
    width = net.model.hidden_size
    net.linear("router", width, experts.number)
    sizes = f"hidden_size={width} intermediate_size={experts.intermediate_size}"
    routing = f"num_experts={experts.number} top_k={experts.top_k}"
    net.add("experts", f"moe {sizes} {routing} activation_mode={net.model.activation}")
    if experts.shared_size:
        _mlp(net, experts.shared_size, "shared_")
        net.linear("shared_router", width, 1)
        net.add("shared_sigmoid", "activation c=1 activation_mode=sigmoid")
        net.add("shared_scale", f"eltwise c={width} eltwise_mode=prod broadcast=c")
        net.sum("shared_add")


def encoder(net: Stack) -> None:
    """BERT with its pooler, and with no head for a task."""
    model = net.model
    net.embedding("embedding", model.vocab_size)
    for name, entries in (("positions", model.positions), ("token_types", model.token_types)):
        net.embedding(name, entries)
        net.sum(f"{name}_add")
    net.norm("embedding_norm")
    encoder_block(net.repeated(model.blocks))
    pooler(net)


def encoder_block(net: Stack, prefix: str = "", dropout: str = "") -> None:
    """`dropout` is the layer that comes before each sum in training."""
    model, width = net.model, net.model.hidden_size

    def add_and_normalise(name: str) -> None:
        if dropout:
            net.add(f"{name}_drop", dropout)
        net.sum(f"{name}_add")
        net.norm(f"{name}_norm")

    for role in ("query", "key", "value"):
        net.linear(prefix + role, width, width, "qkv")
    shape = f"heads={model.heads} query_length={net.tokens} head_size={model.head_size}"
    net.add(f"{prefix}attention", f"attention {shape}", rows=1)
    net.linear(f"{prefix}output", width, width, "output")
    add_and_normalise(f"{prefix}output")
    _mlp(net, model.intermediate_size, prefix)
    add_and_normalise(f"{prefix}down")


def pooler(net: Stack) -> None:
    width = net.model.hidden_size
    net.linear("pooler", width, width, "output", rows=1)
    net.add("pooler_tanh", f"activation c={width} activation_mode=tanh", rows=1)
