from typing import cast

import numpy as np

from layermark.backends.kernel import Request
from layermark.backends.libxsmm._library import Xsmm
from layermark.backends.libxsmm._plan import HandlePlan
from layermark.backends.libxsmm._tensors import Placement, Stored
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import Unsupported
from layermark.layers.fully_connected import FullyConnected


def plans(xsmm: Xsmm, layer: FullyConnected, request: Request) -> list[HandlePlan]:
    case, sizes = request.case, {"N": layer.n, "C": layer.features, "K": layer.num_output}
    is_bf16 = case.precision is Precision.BF16
    if is_bf16:
        summed = {Mode.BACKWARD_DATA: "K", Mode.BACKWARD_WEIGHTS: "N"}.get(case.mode, "C")
        if sizes["C"] % 2 or sizes[summed] % 2:
            raise Unsupported("LIBXSMM takes bf16 in pairs: features and terms must be even counts")
        xsmm.check_bf16_products()
    blocks = {f"b{axis.lower()}": _block(size, is_bf16) for axis, size in sizes.items()}
    has_bias = layer.bias and case.mode is not Mode.BACKWARD_DATA
    constants = {
        "buffer_format": "TENSOR_FORMAT_NCPACKED",
        "filter_format": "TENSOR_FORMAT_CKPACKED",
        "fuse_ops": f"FULLYCONNECTED_FUSE_{'BIAS' if has_bias else 'NONE'}",
    }
    # An image's elements are taken in the order in which they lie, and the weights follow.
    layout = Layout.NHWC if case.layout is Layout.ANY else case.layout
    earlier = cast(Stored | None, request.shared.get("x"))
    image = (earlier.placement if earlier else Placement.plain(layer.input_shape, layout)).inner
    ranks = np.argsort(np.argsort(image, axis=None)).reshape(image.shape)

    def as_images(matrix: Placement) -> Placement:
        return matrix.with_inner(matrix.inner.ravel()[ranks])

    def as_outputs(matrix: Placement) -> Placement:
        return matrix.with_inner(matrix.inner.reshape(layer.output_shape[1:]))

    views = {"x": as_images, "w": as_images, "y": as_outputs}
    name = "packed" + "x".join(map(str, blocks.values()))
    return [HandlePlan("fullyconnected", name, {**sizes, **blocks, **constants}, views)]


def _block(size: int, paired: bool) -> int:
    """The largest divisor up to 64; if possible one of whole vectors, or at least of pairs."""
    divisors = [each for each in range(1, 65) if size % each == 0]
    return max(divisors, key=lambda each: (each % 16 == 0, paired and each % 2 == 0, each))
