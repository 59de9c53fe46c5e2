"""Weight-only formats: oneDNN's matmul decompresses each block of weights as it reaches it."""

from dataclasses import replace
from importlib import import_module

import numpy as np

from layermark.backends.onednn._plan import Plan, Quantizer, Steps
from layermark.backends.onednn._planner import Planner
from layermark.core.errors import Unsupported
from layermark.core.tensors import Array


def decompressing(
    planner: Planner,
    element: str,
    weights: Array,
    scales: Array,
    ends: tuple[int, int | None, int],
    name: str = "w",
) -> Steps:
    """A matmul by `weights`, of [..., inputs, outputs], with `scales`, of [..., groups, outputs].

    `ends` describes x, the bias and y. The weights are packed beforehand, and are called `name`.
    """
    planner.library.require("dnnl_s4", f"a product with {element} weights")
    (x, bias, y), rank = ends, weights.ndim
    inner = weights.shape[-2]
    if element == "int4":
        descriptor, weights = _two_in_a_byte(planner, weights)
        in_bytes = {name: planner.memory(weights.shape, "plain", np.uint8)}
    else:
        descriptor, in_bytes = planner.memory(weights.shape, "any", weights.dtype), {}
    is_per_output = scales.shape[:-1] == (1,)
    quantizer = Quantizer(
        "scales",
        "WEIGHTS",
        f"{name}_scale",
        planner.memory((scales.size,), "plain", scales.dtype),
        mask=0b10 if is_per_output else 2**rank - 1,
        groups=() if is_per_output else (inner // scales.shape[-2], 1),
        dtype=scales.dtype,
    )
    plan = Plan("matmul", (planner.engine, x, descriptor, bias, y), names={"WEIGHTS": name})
    plan = plan.given(**{name: weights, quantizer.operand: scales.ravel()})
    # With integers, oneDNN has tuned kernels only in the mode that is the data's own type.
    own = {"bf16": "bf16", "f16": "f16"}.get(planner.case.precision, "strict")
    mode = own if element.startswith("int") else None
    return Steps([replace(plan, quantizers=[quantizer], decompresses_to=mode)], in_bytes)


def _two_in_a_byte(planner: Planner, weights: Array) -> tuple[int, Array]:
    """The descriptor and the bytes. oneDNN has no blocked layout for int4, and packs none."""
    shape, tag = weights.shape, "plain"
    if shape[-1] % 2:  # a row must end with a byte
        if shape[-2] % 2:
            raise Unsupported("oneDNN's int4 weights need an even number of inputs or of outputs")
        weights, tag = weights.swapaxes(-1, -2), "acb" if weights.ndim == 3 else "ba"
    nibbles = weights.view(np.uint8)
    pairs = nibbles[..., ::2] & 15 | nibbles[..., 1::2] << 4
    return planner.memory(shape, tag, import_module("ml_dtypes").int4), pairs.ravel()
