"""A process of its own, for a driver cannot be unloaded. It prints what it saw as JSON.

Plans, compilation and the frontend's launch are all real here. Only the kernel is not.
"""

import ctypes
import json
import sys
from contextlib import ExitStack
from itertools import cycle, filterfalse, product
from pathlib import Path

from layermark.backends import backend_type
from layermark.backends.cudnn_graph._plans import _Heuristics
from layermark.backends.kernel import Request
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options
from layermark.layers import parse_layer
from tests.cuda.host_arrays import check_buffer
from tests.cudnn_graph import double
from tests.cudnn_graph.arithmetic import compute, describe
from tests.cudnn_graph.listing import FLOATS, RESNET, forms, plans
from tests.cudnn_graph.refusals import KINDS, LAYERS, cudnn_graph_refusal
from tests.in_process import measure

SMALL = "convolution n=2 c=8 h=5 w=6 num_output=16 kernel_size=2 bias=true"
MEASURED = (
    ("activation n=2 c=5 h=3 w=4 activation_mode=clipped_relu", "backward_data", "f32", "nchw"),
    (f"{SMALL} fuse=relu", "forward", "f16", "nchw"),
    (SMALL, "backward_weights", "bf16", "nchw"),
    (f"{SMALL} conv_mode=transpose", "forward", "f32", "nchw"),
    ("fully_connected n=8 c=16 num_output=24 bias=true", "forward", "bf16", "nhwc"),
    (f"{SMALL} d=3", "backward_weights", "f16", "nhwc"),
    ("matmul n=2 c=3 h=8 w=16 num_output=24 transpose_b=true", "backward_weights", "f16", "nhwc"),
    ("activation n=2 c=8 activation_mode=hardsigmoid", "forward", "f32", "nchw"),
    ("layernorm n=4 c=64", "backward_data", "bf16", "nchw"),
    ("matmul n=2 h=4 w=32 num_output=16 weights=fp8_e4m3", "inference", "bf16", "nchw"),
)
ROWS = ("n=32 c=1 h=224 w=224", "n=2 c=3 h=8 w=8", "n=3 c=1 h=1001 w=1001")
_ADDRESS, _INT = ctypes.c_void_p, ctypes.c_int64
_OnLaunch = ctypes.CFUNCTYPE(
    ctypes.c_int, _ADDRESS, _INT, ctypes.POINTER(_INT), ctypes.POINTER(_ADDRESS), _ADDRESS
)


def sampled_cases():
    formats = cycle(product((Layout.NHWC, Layout.NCHW), FLOATS))
    for layer in LAYERS:
        if layer.kind in set(KINDS) - {"bypass"}:
            layout, precision = next(formats)
            precision = Precision.BF16 if layer.kind == "attention" else precision
            cases = (Case(layer, mode, precision, layout) for mode in layer.modes[1:])
            yield from filterfalse(cudnn_graph_refusal, cases)


def pretences(backend, cases):
    """For each graph to which the double gives a plan, whether cuDNN does too."""
    for case in cases:
        for graph in (g for form in forms(case) for g in (form.graph, form.sequel) if g):
            heuristics = _Heuristics(backend.frontend, graph, case.precision)
            engines = double.engines_for(describe(backend.frontend.lower(graph, case.precision)))
            if any(set(heuristics.barred).isdisjoint(engine.notes) for engine in engines):
                yield f"{graph} in {case.id}", bool(heuristics.workspaces())


def activation_rows(backend, shape):
    (form,) = forms(Case(parse_layer(f"activation {shape}"), Mode.FORWARD))
    return form.graph.results[0].shape[1], bool(plans(backend, form.graph, Precision.F16))


def first_choice_is_untuned(backend, layout):
    case = Case(parse_layer(f"{RESNET} bias=true fuse=relu6"), Mode.FORWARD, Precision.F16, layout)
    with ExitStack() as cleanup:
        request = Request(case, Options("gpu", "cold"), {}, cleanup, None)
        return "reference_kernel" in backend.candidates(request)[0].build(cleanup).flags


def compute_at_each_launch(frontend):
    graphs, running = frontend.cudnn._compiled_module.pygraph, []
    execute = graphs.execute_plan_at_index

    def noting(graph, buffers, workspace, index, handle):
        running[:] = describe(graph), graph.get_workspace_size_plan_at_index(index)
        execute(graph, buffers, workspace, index, handle)

    def launch(handle, count, uids, addresses, workspace):
        description, needed = running
        assert handle == frontend.handle
        if needed:
            check_buffer(workspace, needed)
        compute(description, dict(zip(uids[:count], addresses[:count], strict=True)))
        return 0

    graphs.execute_plan_at_index = noting
    return _OnLaunch(launch)


def main(test_data):
    backend = backend_type("cudnn_graph")()
    cudnn = backend.frontend.cudnn
    cudnn.pygraph = double.planning_for_h100(cudnn, test_data)
    hook = _ADDRESS.in_dll(ctypes.CDLL("libcuda.so.1"), "driver_on_launch")
    callbacks = compute_at_each_launch(backend.frontend), _OnLaunch(lambda *_: 3000)

    hook.value = ctypes.cast(callbacks[0], _ADDRESS).value
    results = [measure(backend, *case, algorithm="heuristic") for case in MEASURED]
    hook.value = ctypes.cast(callbacks[1], _ADDRESS).value
    refused = measure(backend, SMALL, algorithm="heuristic")
    (form,) = forms(Case(parse_layer(RESNET), Mode.FORWARD))
    return {
        "measured": [[each.status, each.reason, each.implementation] for each in results],
        "refused": [refused.status, refused.reason],
        "strict_matmul": measure(backend, "matmul n=2 h=64 w=64 num_output=64").reason,
        "names": [plan.name for plan in plans(backend, form.graph, Precision.F16)],
        "pretences": dict(pretences(backend, sampled_cases())),
        "rows": [activation_rows(backend, shape) for shape in ROWS],
        "untuned": {
            each: first_choice_is_untuned(backend, each) for each in (Layout.NCHW, Layout.NHWC)
        },
        "libraries": backend.libraries,
        "imported_torch": "torch" in sys.modules,
    }


if __name__ == "__main__":
    print(json.dumps(main(Path(sys.argv[1]))))
