"""The config's JSON Schema, with which an editor completes keys and marks mistakes.

Layermark does not use it. Its own parsers take any letter case, and check what a schema cannot.
"""

import json

from layermark.backends import NAMES, backend_type
from layermark.config.axes import SPELLINGS
from layermark.config.entries import ENTRY_KEYS
from layermark.config.keys import SECTIONS
from layermark.core.values import Described
from layermark.layers import KINDS, layer_type
from layermark.report import paper
from layermark.workloads import suites
from tests.reference import keys

_SCALAR = {"type": ["string", "number", "boolean"]}
_EXPONENT = {"type": "string", "pattern": r"^[+-]?[\d.]+[eE][+-]?\d+$"}  # text in YAML 1.1
_WIDTH = 120


def _value(parser):
    if not isinstance(parser, Described):
        return _SCALAR
    if parser.real_range:
        return {"anyOf": [{"type": "number"}, _EXPONENT]}
    words = [*parser.words, *parser.synonyms]
    words += [int(word) for word in words if word.isdigit()] + [True, False] * ("true" in words)
    if not parser.whole_range:
        return {"enum": words}
    least, most = parser.whole_range
    number = {"type": "integer", "minimum": least} | ({"maximum": most} if most < 2**31 - 1 else {})
    return {"anyOf": [number, {"enum": words}]} if words else number


def _or_list(value):
    return {"anyOf": [value, {"type": "array", "minItems": 1, "items": value}]}


def _closed(properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _ref(name):
    return {"$ref": f"#/definitions/{name}"}


def _described(key, value):
    return {"description": key.meaning + f" Default: {key.default}." * bool(key.default), **value}


def _listed(key):
    value = {"type": ["string", "object"]} if key.name == "backends" else _value(key.parser)
    return _described(key, _or_list(value))


def _layer(kind):
    own = {}
    for key in keys.layer_keys(layer_type(kind)):
        own[key.name] = _listed(key)
        own |= dict.fromkeys(key.forms, _ref(f"{kind}/properties/{key.name}"))
    return {"properties": own, "propertyNames": {"anyOf": [{"enum": list(own)}, _ref("typed")]}}


def _entry(axes):
    values = {
        "type": _or_list({"enum": list(KINDS)}),
        "file": _or_list({"type": "string"}),
        "suite": _or_list({"enum": list(suites.NAMES)}),
        "run_mode": {"enum": ["composed", "standalone"]},
        "dims": {"type": "object", "additionalProperties": _or_list({"type": "integer"})},
    }
    own = {name: {"description": text} | values.get(name, {}) for name, text in ENTRY_KEYS.items()}
    of_source = ["file", "suite", "dims", "inputs", "run_mode", "n", *axes]
    by_type = [
        {"if": {"required": ["type"], "properties": {"type": {"const": kind}}}, "then": _ref(kind)}
        for kind in KINDS
    ]
    return {
        "type": ["object", "string"],
        "properties": own | {key.name: _listed(key) for key in keys.shape_keys()} | axes,
        "anyOf": [{"required": [key]} for key in ("type", "file", "suite")],
        "if": {"required": ["type"]},
        "then": {"allOf": by_type},
        "else": {"propertyNames": {"enum": of_source}},
    }


def schema():
    axes = {spelling: _ref(name) for spelling, name in SPELLINGS.items()}
    libraries = (library for name in NAMES for library in backend_type(name).library_names)
    figure = {"type": ["object", "string"], "propertyNames": {"enum": list(paper.KEYS)}}
    values = {
        "layers": _or_list(_ref("entry")),
        "libraries": _closed({name: {"type": "string"} for name in libraries}),
        "environments": {"type": "object", "additionalProperties": {"type": "string"}},
        "figures": _or_list(figure),
    }
    top = {name: {"description": t} | values.get(name, _SCALAR) for name, t in SECTIONS.items()}
    top |= {key.name: _described(key, _value(key.parser)) for key in keys.setting_keys()}
    typed = ["type", "name", "propagation", *(key.name for key in keys.shape_keys()), *axes]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Layermark's config",
        "$comment": "Written by `make docs` from the parsers. Do not edit it.",
        **_closed(top | axes),
        "definitions": {
            **{key.name: _listed(key) for key in keys.axis_keys()},
            "entry": _entry(axes),
            "typed": {"enum": typed},
            **{kind: _layer(kind) for kind in KINDS},
        },
    }


def _dumps(value, indent=""):
    """As `json.dumps` with an indent, but a list, or an object that fits, stays on one line."""
    inner, text = indent + "  ", json.dumps(value)
    if len(text) <= _WIDTH or not isinstance(value, dict):
        return text
    lines = (f"{inner}{json.dumps(key)}: {_dumps(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def text():
    return _dumps(schema()) + "\n"
