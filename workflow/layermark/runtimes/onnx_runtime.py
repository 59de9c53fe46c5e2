"""Loads an ONNX model in ONNX Runtime, with the same inputs in every process.

    graph = load_graph(model)
    outputs = session(model, graph).run(None, example_inputs(model, graph, batch=1))

Only `session` needs ONNX Runtime itself.
"""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner

from layermark.core.errors import BadInput, Place
from layermark.core.tensors import Array, Arrays, Shape
from layermark.core.values import shorten, suggestion
from layermark.runtimes import OnnxModel

_NO_NAMES = ("", "?", "-1", "none", "unk", "unknown", "dynamic")
_MOST_IN_SETTING = 4  # elements. So small an input is a setting, such as a speed, and not data.
_FATAL_ONLY = 4  # ONNX Runtime's level of logging. It raises its errors too.


def load_graph(model: OnnxModel) -> onnx.ModelProto:
    return parse_graph(model.path.read_bytes())


def parse_graph(content: bytes) -> onnx.ModelProto:
    """With its functions inlined, and without the weights that are in other files."""
    graph = onnx.load_model_from_string(content)
    return inliner.inline_local_functions(graph) if graph.functions else graph


def node_name(node: onnx.NodeProto, position: int) -> str:
    """As in `SourceLayer.nodes`, and in the profile of a `session`."""
    return str(node.name or f"{node.op_type}#{position}")


def session(
    model: OnnxModel,
    graph: onnx.ModelProto,
    options: Any = None,
    providers: Sequence[str | tuple[str, Any]] = ("CPUExecutionProvider",),
) -> Any:
    """An InferenceSession. Its random operators draw the same sequence in every process."""
    import onnxruntime

    named = onnx.ModelProto()
    named.CopyFrom(graph)
    for position, node in enumerate(named.graph.node):
        node.name = node_name(node, position)
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    folder = str(model.path.absolute().parent)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    onnxruntime.set_seed(1)
    return onnxruntime.InferenceSession(named.SerializeToString(), options, list(providers))


def data_inputs(graph: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.graph.initializer}
    return [tensor for tensor in graph.graph.input if tensor.name not in weights]


def size_names(tensor: onnx.ValueInfoProto) -> list[int | str]:
    """Each size, or else its name in lower case. One without a name is `tensor.axis`."""

    def named(axis: int, size: onnx.TensorShapeProto.Dimension) -> int | str:
        if size.HasField("dim_value") and size.dim_value >= 0:
            return size.dim_value
        name = size.dim_param.lower()
        return f"{tensor.name.lower()}.{axis}" if name in _NO_NAMES else name

    return [named(*each) for each in enumerate(tensor.type.tensor_type.shape.dim)]


def given_inputs(path: Path | None, graph: onnx.ModelProto) -> Arrays:
    """The arrays of an .npz file, each in the element type of the input that has its name."""
    if path is None:
        return {}
    place, inputs = Place(str(path)), {tensor.name: tensor for tensor in data_inputs(graph)}
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        problem = f"cannot be read as a file from numpy.savez(FILE, input_name=array): {error}"
        raise BadInput(problem, place) from None
    for name, array in arrays.items():
        if name not in inputs:
            hint = suggestion(name, inputs)
            raise BadInput(f"the model has no input {shorten(name)}; {hint}", place)
        if not np.can_cast(array.dtype, dtype := _dtype(inputs[name]), "same_kind"):
            raise BadInput(f"{name} holds {array.dtype}, but the model takes {dtype}", place)
    return {name: array.astype(_dtype(inputs[name])) for name, array in arrays.items()}


def example_inputs(model: OnnxModel, graph: onnx.ModelProto, batch: int = 1) -> Arrays:
    """The arrays of the user's .npz file, and seeded, made-up ones for the other inputs."""
    sizes, given = model.sizes(batch), given_inputs(model.inputs, graph)
    inputs, generator = data_inputs(graph), np.random.default_rng(0)
    shapes = [tuple(sizes[s] if isinstance(s, str) else s for s in size_names(t)) for t in inputs]
    longest = max((shape[1] for shape in shapes if len(shape) > 1), default=1)

    def made_up(name: str, shape: Shape, dtype: np.dtype[Any]) -> Array:
        if "mask" in name.lower():  # nothing is padding
            return np.ones(shape)
        if dtype.kind not in "biu":
            is_setting = math.prod(shape) <= _MOST_IN_SETTING
            return np.ones(shape) if is_setting else generator.standard_normal(shape)
        if "len" in name.lower() and len(shape) < 2:
            return np.full(shape, longest)
        if "position" in name.lower() and shape:
            return np.broadcast_to(np.arange(shape[-1]), shape)
        return generator.integers(_table_rows(name, graph), size=shape)

    return {
        tensor.name: given[tensor.name]
        if tensor.name in given
        else np.array(made_up(tensor.name, shape, _dtype(tensor)), _dtype(tensor))
        for tensor, shape in zip(inputs, shapes, strict=True)
    }


def _dtype(tensor: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type))


def _table_rows(name: str, graph: onnx.ModelProto) -> int:
    """The rows of the smallest table that an integer input indexes. Without one, it is all zero."""
    rows = {tensor.name: tensor.dims[0] for tensor in graph.graph.initializer if tensor.dims}
    same, tables = {name}, []
    for node in graph.graph.node:
        if node.op_type in ("Cast", "Reshape", "Squeeze", "Unsqueeze") and node.input[0] in same:
            same.add(node.output[0])
        elif node.op_type == "Gather" and node.input[1] in same:
            tables.append(rows.get(node.input[0], 1))
    return min(tables, default=1)
