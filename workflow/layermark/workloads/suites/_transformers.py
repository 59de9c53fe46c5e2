"""The suites that are transformers. They can train, so they have what only training runs."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from layermark.workloads.readers.huggingface_families import architecture_of
from layermark.workloads.readers.huggingface_settings import Settings
from layermark.workloads.transformer import Stack, decoder_blocks, encoder_block, pooler
from layermark.workloads.workload import Workload

LENGTH = "sequence_length"


def _bert_base(net: Stack) -> None:
    dropout = f"dropout c={net.model.hidden_size} dropout_probability=0.1"
    net.repeated(3).skip("embedding", "the suite begins after its embeddings")
    net.repeated(net.model.blocks).skip("dropout of attention")
    net.norm("embedding_norm")
    net.add("embedding_drop", dropout)
    for number in range(1, net.model.blocks + 1):
        encoder_block(net, f"layer{number}_", dropout)
    pooler(net)


def _decoder_block(net: Stack) -> None:
    """One of the 16 of Llama 3.2 1B, on a whole prompt."""
    decoder_blocks(replace(net, splits_gate=True), keeps_cache=False)


class Suite(NamedTuple):
    layers: Callable[[Stack], None]
    tokens: int  # unless another length is asked for
    config: dict[str, object]  # as in a config.json

    def build(self, workload: Workload, tokens: int) -> None:
        workload.dimensions = [LENGTH]
        self.layers(Stack(workload, architecture_of(Settings(self.config)), tokens))


_LLAMA = {"hidden_size": 2048, "intermediate_size": 8192, "num_key_value_heads": 8}
BUILDERS = {
    "bert_base": Suite(_bert_base, 128, {"model_type": "bert"}),
    "decoder_block": Suite(
        _decoder_block, 512, {"model_type": "llama", "rms_norm_eps": 1e-5, **_LLAMA}
    ),
}
