"""Shapes that cannot be inferred, taken from one run of the model in ONNX Runtime."""

from threading import Timer

import numpy as np
import onnx
from onnx import helper

from layermark.core.errors import Unsupported
from layermark.runtimes import OnnxModel
from layermark.runtimes.onnx_runtime import example_inputs, session
from layermark.workloads.readers.onnx_shapes import Tensors

_MOST_SECONDS = 120


def observed_types(
    model: OnnxModel, graph: onnx.ModelProto, tensors: Tensors, batch: int
) -> dict[str, onnx.TypeProto]:
    """Of the tensors whose shapes `tensors` lacks. Raises `Unsupported` with what would help."""
    try:
        import onnxruntime
    except ImportError:
        remedy = "One run in ONNX Runtime would give them: pip install 'layermark[onnxruntime]'"
        raise Unsupported(remedy) from None
    probed, probes = _with_probes(graph, tensors)
    options, run = onnxruntime.SessionOptions(), onnxruntime.RunOptions()
    # An optimiser would remove tensors, and other threads might round to another length.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # This order runs each Shape at once, so that its tensor can be freed.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.intra_op_num_threads, run.log_severity_level = 1, 4
    timer = Timer(_MOST_SECONDS, setattr, (run, "terminate", True))
    timer.start()
    try:
        inputs = example_inputs(model, graph, batch)
        results = session(model, probed, options).run(list(probes.values()), inputs, run)
    except Exception as error:  # ONNX Runtime's have no common base
        cause = f"it took over {_MOST_SECONDS} s" if run.terminate else " ".join(str(error).split())
        raise Unsupported(
            "One run in ONNX Runtime would give them, if need be with --inputs FILE.npz, "
            f"but it failed: {cause[:300]}"
        ) from None
    finally:
        timer.cancel()
    types = {}
    for (name, probe), result in zip(probes.items(), results, strict=True):
        if probe != name:
            types[name] = helper.make_tensor_type_proto(tensors.element_type(name), result.tolist())
        elif isinstance(result, np.ndarray):
            element = helper.np_dtype_to_tensor_dtype(result.dtype)
            types[name] = helper.make_tensor_type_proto(element, result.shape)
    return types


def _with_probes(
    graph: onnx.ModelProto, tensors: Tensors
) -> tuple[onnx.ModelProto, dict[str, str]]:
    """A copy with an output for each unknown tensor: its shape alone, where its type is known."""
    probed, probes = onnx.ModelProto(), {}
    probed.CopyFrom(graph)
    outputs = {tensor.name for tensor in graph.graph.output}
    for name in (name for node in graph.graph.node for name in node.output if name):
        if tensors.shape(name) is None:
            probes[name] = f"shape of {name}" if tensors.element_type(name) else name
            if probes[name] != name:
                probed.graph.node.append(helper.make_node("Shape", [name], [probes[name]]))
            if probes[name] not in outputs:
                probed.graph.output.add(name=probes[name])
    return probed, probes
