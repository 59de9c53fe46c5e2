"""Reading a contender such as `mine.py:softmax`. The file is parsed here, and never run."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from layermark.backends.function.signature import arrays_named, check_names, served_type
from layermark.core.case import Run
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place
from layermark.core.layer import Layer
from layermark.core.values import choice, parse_key, shorten
from layermark.layers import layer_type
from layermark.layers._network import Network
from layermark.workloads.text import find_file, read_head, within_limit

KERNEL = re.compile(r"(?P<file>.+?\.py)(:+(?P<name>[^\s/\\]*))?", re.IGNORECASE)
KERNEL_KEYS = ("arrays", "layer")
_MOST_BYTES = 1 << 24
_arrays = choice("numpy", "torch", "cupy", pytorch="torch")


def with_kernel(
    contender: Contender, text: str, keys: Mapping[str, str], folder: Path
) -> Contender:
    found = KERNEL.fullmatch(text)
    assert found
    file, name = found["file"], found["name"] or ""
    if not (path := find_file(file, folder)) or not path.is_file():
        raise BadInput(f"there is no file {shorten(file)}")
    module = _parsed(path)
    if not name.isidentifier():
        names = [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
        example = next((name for name in names if name[0] != "_"), "FUNCTION")
        raise BadInput(f"name the kernel's function too, as in {file}:{example}")
    stated = parse_key("arrays", keys["arrays"], _arrays) if "arrays" in keys else ""
    return replace(
        contender,
        kernel=f"{file}:{name}",
        source=str(path.absolute()),
        arrays=stated or _annotated_arrays(module, name),
        says_arrays=bool(stated),
        layer=parse_key("layer", keys["layer"], layer_type).kind if "layer" in keys else "",
    )


def check_kernels(runs: Iterable[Run]) -> None:
    """A kernel's parameters must fit at least one of the layers that it is asked to run."""
    layers: dict[Contender, dict[Layer, None]] = {}
    for run in runs:
        if run.contender.kernel and not isinstance(run.case.layer, Network):
            layers.setdefault(run.contender, {})[run.case.layer] = None
    for contender, own in layers.items():
        definition = _definition(_parsed(Path(contender.source)), contender.kernel_name)
        if definition and not definition.decorator_list:  # else only the worker can tell
            served = (layer for layer in own if served_type(contender) in ("", layer.kind))
            names = [each.arg for each in _parameters(definition)]
            check_names(names, served, Place(contender.kernel_file, definition.lineno))


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(within_limit(read_head(path, _MOST_BYTES), path, _MOST_BYTES))
    except (SyntaxError, ValueError, RecursionError) as error:
        place = Place(str(path), getattr(error, "lineno", None))
        raise BadInput(f"{place}: is not valid Python: {getattr(error, 'msg', error)}") from None


def _definition(module: ast.Module, name: str) -> ast.FunctionDef | None:
    """The `def` that the name stands for in the end, unless an assignment may replace it."""
    for node in reversed(module.body):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            return node
        names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
        is_assigned = any(each.id == name and isinstance(each.ctx, ast.Store) for each in names)
        if is_assigned and not isinstance(node, ast.FunctionDef | ast.ClassDef):
            return None
    return None


def _parameters(definition: ast.FunctionDef) -> list[ast.arg]:
    return [*definition.args.posonlyargs, *definition.args.args, *definition.args.kwonlyargs]


def _annotated_arrays(module: ast.Module, name: str) -> str:
    """By the first parameter's annotation, whether `cupy.ndarray`, `cp.ndarray` or `Tensor`."""
    definition = _definition(module, name)
    annotation = (
        next((each.annotation for each in _parameters(definition)), None) if definition else None
    )
    if not annotation:
        return ""
    origins = {
        alias.asname or alias.name: getattr(node, "module", None) or alias.name
        for node in ast.walk(module)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    words = re.findall(r"\w+", ast.unparse(annotation))
    return arrays_named(" ".join(origins.get(word, word) for word in words))
