from layermark.backends.kernel import Request
from layermark.backends.libxsmm._faults import Faults
from layermark.backends.libxsmm._library import Xsmm
from layermark.backends.libxsmm._plan import HandlePlan, window_fields
from layermark.backends.libxsmm._tensors import Placement
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import Unsupported
from layermark.layers.convolution import Convolution


def plans(xsmm: Xsmm, layer: Convolution, request: Request) -> list[HandlePlan]:
    case = request.case
    lacking = {
        "groups": layer.groups > 1,
        "dilation": max(layer.along_axes("dilation")) > 1,
        "transposed form": layer.is_transposed,
        "fused activation": layer.activation,
        "bias": layer.bias and case.mode is not Mode.BACKWARD_DATA,
    }
    if what := next(filter(lacking.get, lacking), None):
        raise Unsupported(f"LIBXSMM's convolution has no {what}")
    is_padded, is_f32 = any(layer.along_axes("pad")), case.precision is Precision.F32
    exists = {
        "halo": is_padded,
        "blocked": is_f32 or not is_padded,
        "nhwc": is_f32 and case.layout is Layout.NHWC,
    }
    offered = [_plan(layer, form) for form in exists if exists[form]]
    if not is_f32:
        _check_bf16(xsmm, layer, case.mode)
    threads = request.options.threads or 1
    blocks = xsmm.block(layer.c), xsmm.block(layer.num_output)
    faults = [Faults(layer, plan.algorithm, threads, blocks).first(case.mode) for plan in offered]
    if all(faults):
        raise Unsupported(f"LIBXSMM 1.17 can miscompute or crash on {faults[0]}")
    return [plan for plan, fault in zip(offered, faults, strict=True) if not fault]


def _check_bf16(xsmm: Xsmm, layer: Convolution, mode: Mode) -> None:
    if mode.is_backward:
        raise Unsupported("LIBXSMM's convolution lacks or miscomputes many gradients in bf16")
    if layer.c % 2:
        raise Unsupported("LIBXSMM takes bf16 in pairs: c must be even")
    xsmm.check_bf16_products()


def _plan(layer: Convolution, form: str) -> HandlePlan:
    halo = (layer.pad_h, layer.pad_w) if form == "halo" else (0, 0)
    fields = window_fields(layer, halo, halo) | {
        "K": layer.num_output,
        "buffer_format": "TENSOR_FORMAT_NHWC" if form == "nhwc" else "TENSOR_FORMAT_LIBXSMM",
        "filter_format": "TENSOR_FORMAT_LIBXSMM",
        "algo": "CONV_ALGO_DIRECT",
        "options": "CONV_OPTION_OVERWRITE",
    }

    def flipped(weights: Placement) -> Placement:
        return weights.with_inner(layer.as_correlation(weights.inner))

    return HandlePlan("conv", form, fields, {"w": flipped})
