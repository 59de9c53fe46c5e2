"""A layer's reference as source code that stands alone: only what it uses, without our imports."""

import ast
import inspect
import sys
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import MISSING, fields
from functools import cache
from importlib import import_module

from layermark.core.layer import Layer

_Name = tuple[str, str]  # a module, and a name at its top level

# The real one goes through the keys' parsers, which an excerpt has no other use for.
_ALONG_AXES = """
def along_axes(self, key):
    name, end = key.removesuffix("_end"), "_end" * key.endswith("_end")
    return tuple(getattr(self, f"{name}_{axis}{end}") for axis in self.image_keys)
"""


def excerpt(layer: type[Layer], *others: type) -> tuple[list[str], list[str]]:
    """The import statements, and the definitions in an order in which they can be run."""
    wanted = {(each.__module__, each.__name__) for each in (layer, *others)}
    attributes, imports = {"reference"}, set()
    while True:  # a method is kept if any code that is kept has an attribute of its name
        definitions = {name: _definition(name, attributes) for name in wanted}
        before = len(wanted), len(attributes)
        for module, node in (part for _, parts in definitions.values() for part in parts):
            for each in ast.walk(node):
                attributes |= {each.attr} if isinstance(each, ast.Attribute) else set()
                origin = _origin(module, each.id) if isinstance(each, ast.Name) else None
                imports |= {origin} if isinstance(origin, str) else set()
                wanted |= {origin} if isinstance(origin, tuple) else set()
        if before == (len(wanted), len(attributes)):
            break
    order = sorted(
        wanted, key=lambda name: (_depth(name[0]), name[0], _top_level(name[0])[name[1]].lineno)
    )
    code = (ast.unparse(ast.fix_missing_locations(definitions[name][0])) for name in order)
    return sorted(imports, key=lambda line: (line[0] == "f", line)), list(dict.fromkeys(code))


@cache
def _top_level(module: str) -> dict[str, ast.stmt]:
    names: dict[str, ast.stmt] = {}
    for node in ast.parse(inspect.getsource(import_module(module))).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            names |= {alias.asname or alias.name: node for alias in node.names}
        else:
            names |= dict.fromkeys(_defined_by(node), node)
    return names


def _defined_by(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [])
    return [
        each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)
    ]


def _is_ours(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and str(node.module).startswith("layermark.")


def _origin(module: str, name: str) -> _Name | str | None:
    """Our definition of a global name, or the statement that imports it from elsewhere."""
    node = _top_level(module).get(name)
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return (module, name) if node else None
    alias = next(each for each in node.names if (each.asname or each.name) == name)
    if isinstance(node, ast.Import):
        return f"import {ast.unparse(alias)}"
    if _is_ours(node):
        return _origin(str(node.module), alias.name)
    return f"from {node.module} import {ast.unparse(alias)}"


@cache
def _depth(module: str) -> int:
    """Greater than that of each module that it imports."""
    imported = (node for node in _top_level(module).values() if _is_ours(node))
    return 1 + max((_depth(str(getattr(node, "module"))) for node in imported), default=0)  # noqa: B009


def _definition(name: _Name, attributes: set[str]) -> tuple[ast.stmt, list[tuple[str, ast.AST]]]:
    """The statement, and its parts, each with the module whose globals it refers to."""
    value = getattr(sys.modules[name[0]], name[1])
    if isinstance(value, type) and issubclass(value, Layer):
        return _flattened(value, attributes)
    node = _without_types(_top_level(name[0])[name[1]])
    if isinstance(node, ast.ClassDef):
        node.body = [each for each in node.body if _is_used(each, attributes)] or [ast.Pass()]
    return node, [(name[0], node)]


def _is_used(member: ast.stmt, attributes: set[str]) -> bool:
    if not isinstance(member, ast.FunctionDef):
        return True
    return member.name in attributes or member.name.startswith("__")


def _flattened(
    layer: type[Layer], attributes: set[str]
) -> tuple[ast.stmt, list[tuple[str, ast.AST]]]:
    """One class in place of the layer and its bases."""
    own = "".join(
        f"\n    {each.name}: object" + f" = {each.default!r}" * (each.default is not MISSING)
        for each in fields(layer)
    )
    own += "".join(
        f"\n    {name} = property(lambda self: self.{axis})"
        for axis, name in layer.dimensions().items()
    )
    header = f"@dataclass(frozen=True, kw_only=True)\nclass {layer.__name__}:{own}"
    (node,) = ast.parse(header).body
    assert isinstance(node, ast.ClassDef)
    parts: list[tuple[str, ast.AST]] = [(Layer.__module__, node.decorator_list[0])]
    taken = {*layer.dimensions().values(), *(each.name for each in fields(layer))}
    for name in sorted(attributes - taken, key=lambda name: (name == "reference", name)):
        parts += _members(layer.__mro__, name, name)
    node.body += [member for _, member in parts[1:] if isinstance(member, ast.stmt)]
    return node, parts


def _members(bases: tuple[type, ...], name: str, new_name: str) -> Iterator[tuple[str, ast.AST]]:
    """The first definition of `name` and, under other names, those that it reaches by super()."""
    for position, base in enumerate(each for each in bases if issubclass(each, Layer)):
        owner = _top_level(base.__module__)[base.__name__]
        assert isinstance(owner, ast.ClassDef)
        found = next((each for each in owner.body if name in _defined_by(each)), None)
        if not found or name not in vars(base):
            continue
        node = ast.parse(_ALONG_AXES).body[0] if name == "along_axes" else _without_types(found)
        if isinstance(node, ast.FunctionDef):
            node.name = new_name
        elif isinstance(node, ast.AnnAssign) and node.value:  # which would pass for a field
            node = ast.Assign([node.target], node.value)
        for each in ast.walk(node):
            if isinstance(each, ast.Attribute) and ast.unparse(each.value) == "super()":
                inherited = f"{each.attr}_before_{base.__name__.lower()}"
                yield from _members(bases[position + 1 :], each.attr, inherited)
                each.value, each.attr = ast.Name("self"), inherited
        yield base.__module__, node
        return


def _without_types(original: ast.stmt) -> ast.stmt:
    """A copy without annotations, which would bring in most of the package."""
    node = deepcopy(original)
    for each in ast.walk(node):
        if isinstance(each, ast.FunctionDef):
            each.returns = None
        elif isinstance(each, ast.arg):
            each.annotation = None
        elif isinstance(each, ast.AnnAssign) and ast.unparse(each.annotation) != "KW_ONLY":
            each.annotation = ast.Name("object")
    return node
