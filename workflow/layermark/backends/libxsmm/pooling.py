import math

from layermark.backends.kernel import Request
from layermark.backends.libxsmm._library import Xsmm
from layermark.backends.libxsmm._plan import HandlePlan, window_fields
from layermark.core.errors import Unsupported
from layermark.layers.pooling import Pooling


def plans(xsmm: Xsmm, layer: Pooling, request: Request) -> list[HandlePlan]:
    is_max = layer.pool_mode == "max"
    if not is_max and not layer.pool_mode.startswith("avg"):
        raise Unsupported("LIBXSMM pools by maximum and by average only")
    halos = (layer.input_halo_h, layer.input_halo_w), (layer.output_halo_h, layer.output_halo_w)
    fields = window_fields(layer, *halos)
    is_padded = any(a.pad or a.last_start + a.kernel > a.size for a in layer.axes)
    if layer.overhangs or (layer.pool_mode == "avg_exclude_padding" and is_padded):
        raise Unsupported("LIBXSMM's average always divides by the whole window")
    fields |= {
        "datatype_mask": "DATATYPE_I32",
        "buffer_format": "TENSOR_FORMAT_LIBXSMM",
        "pooling_type": "POOLING_MAX" if is_max else "POOLING_AVG",
    }
    block = xsmm.block(layer.c)
    # Each thread sums one output image of a block there, but the library sizes it by the input.
    scratch = 4 * block * math.prod(layer.output_shape[2:]) * (request.options.threads or 1)
    is_plain_c = not (xsmm.has("AVX512") and block in (16, 32, 64))
    return [HandlePlan("pooling", f"blocked{block}", fields, {}, is_max, scratch, is_plain_c)]
