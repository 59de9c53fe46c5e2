"""What each family's config.json means. Defaults are those of the `transformers` library.

They matter because a saved config, above all a nested one, may leave out what is at its default.
"""

from collections.abc import Callable
from dataclasses import replace

from layermark.core.errors import BadInput
from layermark.core.values import choice, shorten, whole
from layermark.workloads.readers.huggingface_settings import Settings
from layermark.workloads.transformer import Architecture, Experts

_MOST_BLOCKS = 10_000
_ACTIVATION = choice(
    *("silu", "gelu", "relu"),
    swish="silu",
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), "gelu_tanh"),
)
_LAYER_TYPES = ("full_attention", "sliding_attention")
_EVERY_BIAS = frozenset({"qkv", "output", "mlp"})
_SIZES = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers")
_SIZES_IN_FULL = (*_SIZES, "num_attention_heads", "num_key_value_heads", "max_position_embeddings")


def _sized(config: Settings, *sizes: int | None, **others: object) -> Settings:
    """With defaults for `_SIZES_IN_FULL`, in that order."""
    return config.with_defaults(**dict(zip(_SIZES_IN_FULL, sizes, strict=True)), **others)


def _common(config: Settings, epsilon: str = "rms_norm_eps") -> Architecture:
    """From the keys that all families but GPT-2 share."""
    config = config.with_defaults(hidden_act="silu", rms_norm_eps=1e-6, partial_rotary_factor=1)
    width, heads = config.size("hidden_size"), config.size("num_attention_heads")
    if config.get("head_dim") is None and width % heads:
        problem = f"{heads} heads do not divide a hidden size of {width}"
        raise BadInput(problem, config.place_of("num_attention_heads"))
    head_size, rope = config.size("head_dim", width // heads), config.section("rope_parameters")
    rope = rope if rope.get("partial_rotary_factor") is not None else config
    return Architecture(
        blocks=config.value("num_hidden_layers", whole(1, _MOST_BLOCKS)),
        vocab_size=config.size("vocab_size"),
        hidden_size=width,
        intermediate_size=config.size("intermediate_size"),
        heads=heads,
        kv_heads=config.size("num_key_value_heads", heads),
        head_size=head_size,
        rotary_size=int(head_size * rope.share("partial_rotary_factor")),
        positions=config.size("max_position_embeddings"),
        epsilon=config.share(epsilon),
        activation=config.value("hidden_act", _ACTIVATION),
        biased=frozenset({"qkv", "output"} if config.is_on("attention_bias") else ()),
        is_tied=config.is_on("tie_word_embeddings"),
    )


def _windowed(
    model: Architecture, config: Settings, has_window: Callable[[int], bool] = lambda _: True
) -> Architecture:
    """`has_window` tells which blocks have one, unless the config lists `layer_types`."""
    if not (window := config.size("sliding_window", 0)):
        return model
    if not (types := config.listed("layer_types")):
        blocks = sum(map(has_window, range(model.blocks)))
    elif len(types) == model.blocks == sum(map(types.count, _LAYER_TYPES)):
        blocks = types.count("sliding_attention")
    else:
        problem = f"must say full_attention or sliding_attention for each of {model.blocks} layers"
        raise BadInput(f"layer_types {problem}", config.place_of("layer_types"))
    return replace(model, window=window, windowed_blocks=blocks)


def _llama(config: Settings) -> Architecture:
    model = _common(_sized(config, 32000, 4096, 11008, 32, 32, None, 2048))
    return replace(model, biased=model.biased | {"mlp"}) if config.is_on("mlp_bias") else model


def _mistral(config: Settings) -> Architecture:
    config = _sized(config, 32000, 4096, 14336, 32, 32, 8, 131072, sliding_window=4096)
    return _windowed(replace(_common(config), biased=frozenset()), config)


def _mixtral(config: Settings) -> Architecture:
    config = config.with_defaults(sliding_window=None, rms_norm_eps=1e-5)
    config, model = (
        config.with_defaults(num_local_experts=8, num_experts_per_tok=2),
        _mistral(config),
    )
    number, top_k = config.size("num_local_experts"), config.size("num_experts_per_tok")
    return replace(model, experts=Experts(number, top_k, model.intermediate_size, model.blocks))


def _qwen(config: Settings, has_window: Callable[[int, int], bool]) -> Architecture:
    """`has_window` takes a block's number and `max_window_layers`."""
    config = _sized(config, 151936, 4096, 22016, 32, 32, 32, 32768, sliding_window=4096)
    if not config.is_on("use_sliding_window"):
        return _common(config)
    limit = config.with_defaults(max_window_layers=28).size("max_window_layers", 0)
    return _windowed(_common(config), config, lambda block: has_window(block, limit))


def _qwen2(config: Settings) -> Architecture:
    return replace(_qwen(config, lambda block, limit: block >= limit), biased=frozenset({"qkv"}))


def _qwen3(config: Settings) -> Architecture:
    model = _qwen(config.with_defaults(head_dim=128), lambda block, limit: block >= limit)
    return replace(model, normalises_heads=True)


def _with_qwen_experts(model: Architecture, config: Settings, shared_size: int) -> Architecture:
    step, dense = config.size("decoder_sparse_step", 1), config.listed("mlp_only_layers")
    blocks = sum(block not in dense and (block + 1) % step == 0 for block in range(model.blocks))
    number = config.size("num_local_experts" if config.get("num_local_experts") else "num_experts")
    sizes = (config.size(key) for key in ("num_experts_per_tok", "moe_intermediate_size"))
    return replace(model, experts=Experts(number, next(sizes), next(sizes), blocks, shared_size))


def _qwen2_moe(config: Settings) -> Architecture:
    config = _sized(config, 151936, 2048, 5632, 24, 16, 16, 32768, qkv_bias=True, num_experts=60)
    config = config.with_defaults(
        num_experts_per_tok=4, moe_intermediate_size=1408, shared_expert_intermediate_size=5632
    )
    model = _qwen(config, lambda block, limit: block % 2 == 0 and block < limit)
    model = replace(model, biased=frozenset({"qkv"} if config.is_on("qkv_bias") else ()))
    return _with_qwen_experts(model, config, config.size("shared_expert_intermediate_size"))


def _qwen3_moe(config: Settings) -> Architecture:
    config = _sized(config, 151936, 2048, 6144, 24, 32, 4, 32768, num_experts=128)
    config = config.with_defaults(num_experts_per_tok=8, moe_intermediate_size=768)
    model = replace(_qwen(config, lambda block, limit: True), normalises_heads=True)
    return _with_qwen_experts(model, config, 0)


def _gemma(config: Settings) -> Architecture:
    config = _sized(config, 256000, 3072, 24576, 28, 16, 16, 8192, head_dim=256)
    model = _common(config.with_defaults(tie_word_embeddings=True, hidden_act="gelu"))
    # The first configs say gelu, and mean its approximation.
    function = "gelu_tanh" if model.activation == "gelu" else model.activation
    function = config.value("hidden_activation", _ACTIVATION, function)
    return replace(model, activation=function, scales_embedding=True)


def _gemma2(config: Settings, period: int = 2) -> Architecture:
    """One block in every `period` has no window."""
    config = _sized(config, 256000, 2304, 9216, 26, 8, 4, 8192, sliding_window=4096)
    config = config.with_defaults(final_logit_softcapping=30, attn_logit_softcapping=50)
    return replace(
        _windowed(_gemma(config), config, lambda block: (block + 1) % period != 0),
        normalises_outputs=True,
        caps_scores=bool(config.get("attn_logit_softcapping")),
        caps_logits=bool(config.get("final_logit_softcapping")),
    )


def _gemma3(config: Settings) -> Architecture:
    config = _sized(config, 262208, 2304, 9216, 26, 8, 4, 131072, final_logit_softcapping=None)
    model = _gemma2(config, config.size("sliding_window_pattern", 6))
    return replace(model, normalises_heads=True, caps_scores=False)


def _phi(config: Settings) -> Architecture:
    config = _sized(config, 51200, 2048, 8192, 24, 32, None, 2048, partial_rotary_factor=0.5)
    config = config.with_defaults(hidden_act="gelu_new", layer_norm_eps=1e-5)
    return replace(
        _common(config, "layer_norm_eps"),
        norm="standard",
        is_gated=False,
        is_parallel=True,
        biased=_EVERY_BIAS | {"logits"},
        normalises_heads=config.is_on("qk_layernorm"),
    )


def _phi3(config: Settings) -> Architecture:
    config = _sized(config, 32064, 3072, 8192, 32, 32, None, 4096, rms_norm_eps=1e-5)
    return _windowed(replace(_common(config), is_fused=True, biased=frozenset()), config)


def _gpt2(config: Settings) -> Architecture:
    config = config.with_defaults(n_embd=768, n_layer=12, n_head=12, n_positions=1024)
    config = config.with_defaults(activation_function="gelu_new", layer_norm_epsilon=1e-5)
    width, blocks = config.size("n_embd"), config.value("n_layer", whole(1, _MOST_BLOCKS))
    sizes = (width, config.size("n_inner", 4 * width), blocks, config.size("n_head"), None)
    config = _sized(config, 50257, *sizes, config.size("n_positions"), tie_word_embeddings=True)
    return replace(
        _common(config, "layer_norm_epsilon"),
        activation=config.value("activation_function", _ACTIVATION),
        rotary_size=0,
        norm="standard",
        is_gated=False,
        is_fused=True,
        biased=_EVERY_BIAS,
    )


def _bert(config: Settings) -> Architecture:
    config = _sized(config, 30522, 768, 3072, 12, 12, None, 512, hidden_act="gelu")
    if config.get("position_embedding_type") is not None:
        config.value("position_embedding_type", choice("absolute"))
    return replace(
        _common(config.with_defaults(layer_norm_eps=1e-12), "layer_norm_eps"),
        is_encoder=True,
        token_types=config.size("type_vocab_size", 2),
        rotary_size=0,
        norm="standard",
        is_gated=False,
        biased=_EVERY_BIAS,
    )


FAMILIES = {
    **{"llama": _llama, "mistral": _mistral, "mixtral": _mixtral},
    **{"qwen2": _qwen2, "qwen2_moe": _qwen2_moe, "qwen3": _qwen3, "qwen3_moe": _qwen3_moe},
    **{"gemma": _gemma, "gemma2": _gemma2, "gemma3_text": _gemma3},
    **{"phi": _phi, "phi3": _phi3, "gpt2": _gpt2},
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), _bert),
}
# Each of these changes the layers in a way that is not modelled.
_REFUSED = ("add_cross_attention", "use_bidirectional_attention")


def architecture_of(config: Settings) -> Architecture:
    if not isinstance(family := config.get("model_type"), str) or family not in FAMILIES:
        named = ", ".join(map(str, config.listed("architectures")))
        what = f"the model_type {shorten(str(family))}" if family else "a config with no model_type"
        raise BadInput(
            f"Layermark does not know the layers of {what}{f' ({shorten(named)})' * bool(named)}, "
            f"and will not guess them. It knows {', '.join(FAMILIES)}. "
            "For another model, give it the PyTorch module or an ONNX file",
            config.place_of("model_type"),
        )
    model = FAMILIES[family](config)
    for key in filter(config.is_on, (*_REFUSED, *["is_decoder"] * model.is_encoder)):
        raise BadInput(f"Layermark does not know {family} with {key}", config.place_of(key))
    return model
