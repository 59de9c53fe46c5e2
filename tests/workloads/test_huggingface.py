"""Reading a config.json, against the models that `transformers` builds from it."""

import json
from dataclasses import replace

import huggingface_hub
import pytest

from layermark.cli.inspect import inspect
from layermark.core.axes import Mode
from layermark.core.errors import BadInput
from layermark.workloads.readers.huggingface_families import FAMILIES
from layermark.workloads.sources import read_workloads

SMALL = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 1}
WINDOW = {"sliding_window": 4, "use_sliding_window": True, "max_window_layers": 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
ENCODER = SMALL | {"num_key_value_heads": 4}
CONFIGS = {
    "llama": SMALL | {"head_dim": 16, "attention_bias": True, "mlp_bias": True},
    "mistral": SMALL | {"sliding_window": 4},
    "mixtral": SMALL | {"num_local_experts": 4},
    "qwen2": SMALL | WINDOW | {"tie_word_embeddings": True},
    "qwen2_moe": SMALL | EXPERTS | {"shared_expert_intermediate_size": 24, "mlp_only_layers": [0]},
    "qwen3": SMALL | WINDOW,
    "qwen3_moe": SMALL | EXPERTS | {"decoder_sparse_step": 2},
    "gemma": SMALL | {"head_dim": 16},
    "gemma2": SMALL | {"head_dim": 16, "sliding_window": 4},
    "gemma3_text": SMALL | {"head_dim": 16, "sliding_window": 4, "sliding_window_pattern": 3},
    "phi": SMALL | {"qk_layernorm": True},
    "phi3": SMALL | {"sliding_window": 4, "partial_rotary_factor": 0.75},
    "gpt2": {"vocab_size": 96, "n_embd": 32, "n_layer": 3, "n_head": 4},
    **dict.fromkeys(("bert", "roberta", "xlm-roberta"), ENCODER),
}
SMOL = {"model_type": "llama", "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
SMOL |= {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
SMOL |= {"tie_word_embeddings": True, "max_position_embeddings": 8192}
BATCH, PROMPT = 2, 6


def saved(folder, config, name="config.json"):
    (folder / name).write_text(config if isinstance(config, str) else json.dumps(config, indent=1))
    return str(folder / name)


def built(family, **keys):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(family, **keys)
    auto = transformers.AutoModel if "bert" in family else transformers.AutoModelForCausalLM
    options = {"experts_implementation": "eager", "attn_implementation": "eager"}
    return auto.from_config(config, **options).eval()


def product_flops(workload):
    """PyTorch's counter takes the pairs that a causal mask hides for work too."""
    total = 0
    for item in workload.items:
        if (layer := item.at_batch(BATCH)).kind == "attention":
            layer = replace(layer, causal=False, window=0)
        if layer.kind in ("fully_connected", "attention", "moe"):
            total += item.count * layer.flops(Mode.INFERENCE)
    return total


@pytest.mark.parametrize("family", FAMILIES)
def test_parameters_and_flops_are_those_of_transformers(family, tmp_path):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    def counted(tokens, **keys):
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            output = model(torch.full((BATCH, tokens), 5), **keys)
        by_module = counter.get_flop_counts().items()
        angles = (sum(own.values()) for name, own in by_module if name.endswith("rotary_emb"))
        return counter.get_total_flops() - sum(angles), output

    model = built(family, **CONFIGS[family])
    dims = {"prompt": PROMPT, "context": PROMPT + 1, "sequence_length": PROMPT}
    workloads = read_workloads(
        saved(tmp_path, {"model_type": family, **CONFIGS[family]}), dims=dims
    )
    if "bert" in family:
        expected = [counted(PROMPT)[0]]
    else:
        prefill, output = counted(PROMPT, logits_to_keep=1)
        expected = [prefill, counted(1, cache=output.past_key_values)[0]]
    assert list(map(product_flops, workloads)) == expected
    assert {each.parameters for each in workloads} == {model.num_parameters()}
    assert all(each.is_complete for each in workloads) == (family != "gemma2")


@pytest.mark.parametrize("family", [each for each in FAMILIES if "roberta" not in each])
def test_what_a_config_leaves_out_has_transformers_default(family, tmp_path):
    transformers = pytest.importorskip("transformers")
    whole = transformers.AutoConfig.for_model(family).to_json_string(use_diff=False)
    bare, full = (
        [(item.layer, item.count, item.is_tied) for item in read_workloads(path)[-1].items]
        for path in (saved(tmp_path, {"model_type": family}, "a.json"), saved(tmp_path, whole))
    )
    assert bare == full


def test_a_file_a_folder_a_nested_config_and_the_hub_give_the_same(tmp_path, monkeypatch):
    asked, path = [], saved(tmp_path, SMOL)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *a, **k: asked.append((*a, k)) or path
    )
    nested = saved(tmp_path, {"model_type": "llava", "text_config": SMOL}, "nested.json")
    (tmp_path / "notepad.txt").write_text(json.dumps(SMOL), encoding="utf-16")
    sources = (path, str(tmp_path), nested, str(tmp_path / "notepad.txt"), "hf:a/b@v1")
    first, *others = ([(w.name, w.items) for w in read_workloads(each)] for each in sources)
    assert [name for name, _ in first] == ["prefill", "decode"]
    assert all(each == first for each in others)
    assert asked == [("a/b", "config.json", {"revision": "v1"})]
    for source in sources:
        assert [(w.name, w.items) for w in read_workloads(f"{source}#decode")] == first[1:]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"architectures": ["Mamba"], "model_type": "mamba"}, r"line 5: .* 'mamba' \('Mamba'\)"),
        ({"model_type": "llava", "text_config": {"model_type": "olmo"}}, "line 4: .*'olmo'"),
        ({"hidden_size": 8}, "no model_type"),
        (SMOL | {"hidden_size": "wide"}, "line 4: hidden_size: 'wide' is not a whole number"),
        (SMOL | {"hidden_size": None}, "line 4: hidden_size: 'null'"),
        (SMOL | {"num_attention_heads": 7}, "7 heads do not divide"),
        (SMOL | {"num_key_value_heads": 2}, "does not divide heads=9"),
        (SMOL | {"hidden_act": "relu2"}, "unknown value 'relu2'"),
        (SMOL | {"num_hidden_layers": 10**9}, "at most 10000"),
        ({"model_type": "gemma2", "layer_types": ["linear_attention"] * 26}, "layer_types must"),
        ({"model_type": "bert", "is_decoder": True}, "bert with is_decoder"),
        ({"model_type": "gpt2", "n_positions": 64}, "context=100 is past the model's 64"),
        ('{"model_type": "llama",\n}', "line 2: is not valid JSON"),
        ("[1]", "a JSON object"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, config, words):
    with pytest.raises(BadInput, match=words):
        read_workloads(saved(tmp_path, config), dims={"context": 100})


def test_inspect_counts_parameters_weights_and_the_cache(tmp_path, capsys):
    def inspected(**flags):
        inspect([saved(tmp_path, SMOL)], as_json=True, dim=["context=100"], **flags)
        told = json.loads(capsys.readouterr().out)
        return [told[key] for key in ("parameters", "weight_bytes", "cache_bytes")]

    parameters, cached = 134_515_008, 2 * 30 * 3 * 64 * 100
    assert inspected() == [parameters, 4 * parameters, 4 * cached]
    assert inspected(precision="bf16", batch_size="3") == [parameters, 2 * parameters, 6 * cached]
    # The embedding keeps its table, and the logits get a quantised one of their own.
    table, norms = 49152 * 576, 61 * 576
    products = parameters - norms
    stored = products // 2 + 2 * products // 32 + 2 * (table + norms)
    assert inspected(precision="bf16", weights="int4", group_size="32")[1] == stored
