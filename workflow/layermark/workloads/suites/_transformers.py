"""Transformers, as Hugging Face builds them. Outside attention, each token is a row of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from layermark.core.layer import Layer
from layermark.layers import split_layer
from layermark.workloads.readers.draft import NO_SUCH_LAYER, WITHOUT_IT
from layermark.workloads.source_layer import make_source_layer
from layermark.workloads.workload import Skipped, Workload

LENGTH = "sequence_length"


@dataclass
class Stack:
    workload: Workload
    tokens: int

    def add(self, name: str, quoted: str, rows: int | None = None) -> None:
        """`rows` is its n for each sequence of a batch: one a token, if it is left out."""
        kind, keys = split_layer(quoted)
        keys |= {"name": name, "n": str(self.tokens if rows is None else rows)}
        item = make_source_layer(kind, keys, self.workload.at(), source=self.workload.name)

        def at_batch(batch: int) -> Layer:
            return item.layer.with_batch(item.layer.n * batch)

        self.workload.items.append(replace(item, states_batch=False, scaling=at_batch))

    def skip(self, what: str, times: int, reason: str = NO_SUCH_LAYER) -> None:
        self.workload.skipped.append(Skipped(what, reason, self.workload.at(), times))


def _bert_base(net: Stack) -> None:
    layers, width, wide = 12, 768, 3072
    square = f"fully_connected c={width} num_output={width} bias=true"
    norm = f"layernorm c={width} epsilon=1e-12"
    dropout = f"dropout c={width} dropout_probability=0.1"

    def add_and_normalise(name: str) -> None:
        net.add(f"{name}_drop", dropout)
        net.add(f"{name}_add", f"eltwise c={width}")
        net.add(f"{name}_norm", norm)

    net.skip("embedding", 3)
    net.skip("dropout of attention", layers, WITHOUT_IT)
    net.add("embedding_norm", norm)
    net.add("embedding_drop", dropout)
    for name in (f"layer{number}" for number in range(1, layers + 1)):
        for role in ("query", "key", "value"):
            net.add(f"{name}_{role}", square)
        net.add(f"{name}_attention", f"attention c=12 h={net.tokens} w=64", rows=1)
        net.add(f"{name}_output", square)
        add_and_normalise(f"{name}_output")
        net.add(f"{name}_up", f"fully_connected c={width} num_output={wide} bias=true")
        net.add(f"{name}_gelu", f"activation c={wide} activation_mode=gelu")
        net.add(f"{name}_down", f"fully_connected c={wide} num_output={width} bias=true")
        add_and_normalise(f"{name}_down")
    net.add("pooler", square, rows=1)
    net.add("pooler_tanh", f"activation c={width} activation_mode=tanh", rows=1)


def _decoder_block(net: Stack) -> None:
    """One of the 16 of Llama 3.2 1B, on a whole prompt."""
    width, wide, heads, kv_heads, head = 2048, 8192, 32, 8, 64
    norm = f"layernorm c={width} layernorm_mode=rms"
    attention = f"attention c={heads} h={net.tokens} w={head} kv_heads={kv_heads} causal=true"
    net.skip("rotary embedding", 2)
    net.add("attention_norm", norm)
    for role, count in (("query", heads), ("key", kv_heads), ("value", kv_heads)):
        net.add(role, f"fully_connected c={width} num_output={count * head}")
    net.add("attention", attention, rows=1)
    net.add("output", f"fully_connected c={width} num_output={width}")
    net.add("output_add", f"eltwise c={width}")
    net.add("mlp_norm", norm)
    for role in ("up", "gate"):
        net.add(role, f"fully_connected c={width} num_output={wide}")
    net.add("silu", f"activation c={wide} activation_mode=silu")
    net.add("gating", f"eltwise c={wide} eltwise_mode=prod")
    net.add("down", f"fully_connected c={wide} num_output={width}")
    net.add("down_add", f"eltwise c={width}")


# With the length of a sequence, unless one is asked for.
BUILDERS: dict[str, tuple[Callable[[Stack], None], int]] = {
    "bert_base": (_bert_base, 128),
    "decoder_block": (_decoder_block, 512),
}
