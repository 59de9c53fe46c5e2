"""What `make docs` writes is current, and the schema agrees with the config's parsers."""

import json
from dataclasses import dataclass

import pytest
import yaml
from jsonschema import Draft7Validator

from layermark.config.keys import load_config
from layermark.core.errors import BadInput
from layermark.core.layer import Count
from layermark.layers import KINDS, layer_type, split_layer
from layermark.layers.softmax import Softmax
from tests.reference.files import GENERATED, SCHEMA, current_text
from tests.reference.keys import Undescribed, layer_keys
from tests.reference.pages import MANUAL, blocks_of
from tests.study import CHECKOUT


@pytest.mark.parametrize("path", GENERATED, ids=lambda path: path.name)
def test_generated_text_is_current(path):
    is_current = path.read_text(encoding="utf-8") == current_text(path)
    assert is_current, "run `make docs`, which is `python -m tests.reference`"


@dataclass(frozen=True, kw_only=True)
class Tempered(Softmax):
    temperature: Count = 1


def test_a_key_without_a_description_works_but_is_named():
    assert Tempered.from_keys({"n": "1", "c": "2", "temperature": "3"}).temperature == 3
    with pytest.raises(Undescribed, match=r"Tempered\.temperature has no description"):
        layer_keys(Tempered)


@pytest.fixture(scope="module")
def mistakes_in():
    Draft7Validator.check_schema(schema := json.loads(SCHEMA.read_bytes()))
    validator = Draft7Validator(schema)
    return lambda text: [error.message for error in validator.iter_errors(yaml.safe_load(text))]


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_every_shipped_config(mistakes_in, path):
    assert mistakes_in(path.read_text()) == []


def test_the_schema_accepts_the_manuals_configs(mistakes_in):
    texts = [text for page in MANUAL for language, text in blocks_of(page) if language == "yaml"]
    foreign = ("- run:", "default-resources:")  # a CI job's step, and a Snakemake profile
    configs = [text for text in texts if not text.startswith(foreign)]
    assert configs
    assert {text: found for text in configs if (found := mistakes_in(text))} == {}


@pytest.mark.parametrize("kind", KINDS)
def test_the_schema_accepts_every_layers_examples(mistakes_in, kind):
    for example in layer_type(kind).examples:
        keys = ", ".join(f"{k}: {v}" for k, v in split_layer(f"{kind} {example}")[1].items())
        assert mistakes_in(f"layers: [{{type: {kind}, {keys}}}]") == [], example


@pytest.mark.parametrize(
    "text",
    [
        "{layers: [softmax c=8], rouds: 3}",
        "{layers: [softmax c=8], rounds: 0}",
        "{layers: [softmax c=8], precisions: [f32, f64]}",
        "{layers: [softmax c=8], threads: many}",
        "{layers: [softmax c=8], libraries: {mkl: libmkl.so}}",
        "layers: []",
        "layers: [{c: 8}]",
        "layers: [{type: sofmax, c: 8}]",
        "layers: [{type: softmax, c: 0}]",
        "layers: [{type: softmax, c: 8, kernel_size: 3}]",
        "layers: [{type: softmax, c: 8, softmax_algo: [log, quick]}]",
        "layers: [{type: pooling, c: 8, h: 4, w: 4, kernel_size: 2, stride_h: 0}]",
        "layers: [{suite: resnet51}]",
        "layers: [{suite: alexnet, num_output: 3}]",
    ],
)
def test_the_schema_and_the_parsers_refuse_the_same_mistakes(mistakes_in, tmp_path, text):
    (path := tmp_path / "config.yaml").write_text(text)
    assert mistakes_in(text)
    with pytest.raises(BadInput):
        load_config([], {}, path)
