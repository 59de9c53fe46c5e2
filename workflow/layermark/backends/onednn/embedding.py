"""Embedding: a concat of the tokens' rows."""

from layermark.backends.onednn._plan import Steps
from layermark.backends.onednn._planner import Planner
from layermark.backends.onednn._rows import gathering
from layermark.core.errors import Unsupported
from layermark.layers.embedding import Embedding


def plan(layer: Embedding, planner: Planner) -> Steps:
    if planner.mode.is_backward:
        raise Unsupported("oneDNN has no scatter, which the gradient of an embedding needs")
    copies = gathering(planner, "w", planner.inputs["x"].ravel().tolist(), layer.num_output, "y")
    stored = {"w": planner.memory(layer.weights_shape, "plain")}
    stored["y"] = planner.memory(layer.output_shape)
    return Steps(copies, stored, flags=("known_indices",))
