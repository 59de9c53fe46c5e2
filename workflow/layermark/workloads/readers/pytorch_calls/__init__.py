"""A call of a PyTorch operator as one of our layers. Each file reads one family of operators."""

from dataclasses import replace

from layermark.core.axes import Layout, Precision
from layermark.core.errors import Unsupported
from layermark.workloads.readers.draft import NO_SUCH_LAYER, LayerDraft
from layermark.workloads.readers.pytorch_calls import movement, pointwise, products, statistics
from layermark.workloads.readers.pytorch_calls.call import Call, Readers
from layermark.workloads.workload import NoWork

READERS: Readers = movement.READERS | pointwise.READERS | products.READERS | statistics.READERS

# A model is in float32 unless it is told otherwise, so that states no precision.
_PRECISIONS = {"float32": None, "float16": Precision.F16, "bfloat16": Precision.BF16}
_TAKE_ANY_TYPE = ("cast", "gather")
_OF_IMAGES = ("convolution", "pooling", "batchnorm", "activation", "eltwise", "resize", "concat")


def draft_of(call: Call) -> LayerDraft:
    tensors = [*call.operands, *call.results]
    if "empty" in call.name or not any(each.size for each in call.results):
        raise NoWork("it writes no data")
    if all(each.size == 1 for each in tensors):
        raise NoWork("it computes a single number")
    if not any(each.follows_input or "float" in each.dtype for each in tensors):
        raise NoWork("it works only on constants and shapes")
    if call.name not in READERS:
        raise Unsupported(NO_SUCH_LAYER)
    draft, y = READERS[call.name](call), call.result
    if y.dtype not in _PRECISIONS and draft.kind not in _TAKE_ANY_TYPE:
        raise Unsupported(f"Layermark does not time it in {y.dtype}")
    channels_last = [axis for axis in (0, *range(2, len(y.shape)), 1) if axis in y.order]
    if (
        draft.kind in _OF_IMAGES
        and len(y.shape) > 3
        and sorted(y.order) != y.order == channels_last
    ):
        draft = replace(draft, layout=Layout.NHWC)
    return draft if draft.kind == "cast" else replace(draft, precision=_PRECISIONS.get(y.dtype))
