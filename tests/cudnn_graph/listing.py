"""What the backend would offer for a case, with no tensor allocated."""

import inspect
from contextlib import suppress
from importlib import import_module

from layermark.backends.cudnn_graph._plans import list_plans
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported

FLOATS = tuple(each for each in Precision if each is not Precision.INT8)
RESNET = "convolution n=2 c=64 h=28 w=28 num_output=64 kernel_size=3 pad=1"


def forms(case):
    module = import_module(f"layermark.backends.cudnn_graph.{case.layer.kind}")
    return module.forms(*(getattr(case, key) for key in inspect.signature(module.forms).parameters))


def plans(backend, graph, precision):
    with suppress(Unsupported):
        return list_plans(backend.frontend, graph, precision)
    return []
