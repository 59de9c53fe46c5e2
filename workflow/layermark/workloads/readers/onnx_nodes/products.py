"""Products of matrices, and attention."""

import math
from dataclasses import replace

from layermark.core.errors import Unsupported
from layermark.core.tensors import Shape
from layermark.workloads.readers.draft import LayerDraft, product_keys
from layermark.workloads.readers.model_keys import attention_draft
from layermark.workloads.readers.onnx_nodes.node import OnnxNode, Readers

SPELLED_OUT = "SpelledOutAttention"  # no operator of the standard: `onnx_attention` makes it
_ATTENTION_KNOWS = {"is_causal", "q_num_heads", "kv_num_heads", "scale", "softmax_precision"}


def product(node: OnnxNode) -> LayerDraft:
    """Gemm's, or a MatMul's, which has a third input where a bias was fused into it."""
    draft = _bare_product(node, bool(node.get("transA")), bool(node.get("transB")))
    if weights := node.get("weights"):  # no attribute of the standard: our rewriting adds it
        stored = {"weights": weights} | (
            {"group_size": size} if (size := node.get("group_size")) else {}
        )
        draft = replace(draft, keys={**draft.keys, **stored})
    if not node.has_input(2) or not node.get("beta", 1):
        return draft
    if draft.kind == "matmul" or not is_bias(node.shape(2), draft.keys["num_output"]):
        return replace(draft, left_out=["addend of Gemm"])
    return replace(draft, keys={**draft.keys, "bias": True})


def is_bias(shape: Shape, outputs: object, image_rank: int = 0) -> bool:
    """Whether it has one value for each output channel, and is broadcast over the rest."""
    wanted = (outputs, *[1] * image_rank)
    return shape[-len(wanted) :] == wanted and math.prod(shape) == outputs


def _bare_product(node: OnnxNode, *switches: bool) -> LayerDraft:
    """Fully connected if every row meets the same matrix, unless the model computes that."""
    left, right = node.shape(0), node.shape(1)
    left, right = (1, *left) if len(left) < 2 else left, (*right, 1) if len(right) < 2 else right
    left, right = (
        (*shape[:-2], shape[-1], shape[-2]) if is_transposed else shape
        for shape, is_transposed in zip((left, right), switches, strict=True)
    )
    keys = product_keys(left, right, *switches)
    second, tensors = node.proto.input[1], node.tensors
    is_shared = math.prod(right[:-2]) == 1 and (
        second in tensors.constants
        or (len(right) == 2 and (len(left) > 2 or second not in tensors.computed))
    )
    if not is_shared or keys["transpose_a"]:
        return LayerDraft("matmul", keys)
    return LayerDraft(
        "fully_connected", {"n": math.prod(left[:-1]), "c": left[-1], "num_output": right[-1]}
    )


def _attention(node: OnnxNode) -> LayerDraft:
    if any(node.proto.input[4:]):
        raise Unsupported("Layermark's attention takes no cache")
    if any(node.proto.output[1:]):
        raise Unsupported("Layermark's attention gives neither its scores nor a cache")
    for name in (each.name for each in node.proto.attribute if each.name not in _ATTENTION_KNOWS):
        if node.get(name) != (-1 if "window" in name else 0):
            raise Unsupported(f"Layermark's attention has no {name[:40]}")
    q, k, v = (_by_heads(node, at, "kv_num_heads" if at else "q_num_heads") for at in range(3))
    return _attending(node, q, k, v)


def _spelled_out_attention(node: OnnxNode) -> LayerDraft:
    """With three axes, the heads are a part of the batch."""
    q, k, v = ((s[0], 1, *s[1:]) if len(s) == 3 else s for s in map(node.shape, range(3)))
    return _attending(node, q, k if node.get("transB") else (*k[:-2], k[-1], k[-2]), v)


def _attending(node: OnnxNode, q: Shape, k: Shape, v: Shape) -> LayerDraft:
    causal = node.get("alignment", True) if node.get("is_causal") else False
    draft = attention_draft(q, k, v, causal, node.has_input(3))
    return replace(draft, keys={**draft.keys, "window": node.get("window", 0)})


def _by_heads(node: OnnxNode, position: int, attribute: str) -> Shape:
    if len(shape := node.shape(position)) != 3:
        return shape
    heads = node.get(attribute)
    return shape[0], heads, shape[1], shape[2] // heads


READERS: Readers = {
    "Gemm": product,
    "MatMul": product,
    "Attention": _attention,
    SPELLED_OUT: _spelled_out_attention,
}
