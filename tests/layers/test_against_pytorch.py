"""Every reference against PyTorch in float64: outputs directly, gradients through autograd."""

import numpy as np
import pytest

from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.layers import examples, parse_layer
from layermark.layers.cast import STEP
from layermark.verify.inputs import make_inputs
from tests.layers.widening import widened

torch = pytest.importorskip("torch")
F = torch.nn.functional


def each_axis(layer, key):
    return [getattr(layer, f"{key}_{axis}") for axis in layer.shape_keys[2:]]


def pads(layer):
    last_first = reversed(layer.shape_keys[2:])
    return [getattr(layer, f"pad_{axis}{end}") for axis in last_first for end in ("", "_end")]


def in_rank_of(layer, function):
    return getattr(F, f"{function}{3 if layer.d else 2}d")


def convolution(layer, t, training):
    keys = {
        "stride": each_axis(layer, "stride"),
        "dilation": each_axis(layer, "dilation"),
        "groups": layer.groups,
    }
    if layer.conv_mode == "transpose":
        keys["output_padding"] = each_axis(layer, "output_pad")
        full = in_rank_of(layer, "conv_transpose")(t["x"], t["w"], t.get("b"), **keys)
        return F.pad(full, [-pad for pad in pads(layer)])
    weights = t["w"]
    if layer.conv_mode == "convolution":
        weights = weights.flip(*range(2, weights.ndim))
    y = in_rank_of(layer, "conv")(F.pad(t["x"], pads(layer)), weights, t.get("b"), **keys)
    return {"none": lambda y: y, "relu": F.relu, "relu6": F.relu6}[layer.fuse](y)


def pooling(layer, t, training):
    x, window = t["x"], (each_axis(layer, "kernel_size"), each_axis(layer, "stride"))
    average = in_rank_of(layer, "avg_pool")
    if layer.pool_mode == "max":
        return in_rank_of(layer, "max_pool")(F.pad(x, pads(layer), value=-np.inf), *window)
    if layer.pool_mode in ("l2", "l2_sum"):
        norms, of_ones = (
            in_rank_of(layer, "lp_pool")(F.pad(each, pads(layer)), 2, *window)
            for each in (x, torch.ones_like(x))
        )
        return norms if layer.pool_mode == "l2_sum" else norms / of_ones
    if layer.pad_mode == "ceil":
        return average(x, *window, each_axis(layer, "pad"), ceil_mode=True)
    means, real_share = (average(F.pad(each, pads(layer)), *window) for each in (x, x**0))
    return means if layer.pool_mode == "avg_include_padding" else means / real_share


def lrn(layer, t, training):
    x, size = t["x"], layer.local_size
    if layer.lrn_mode == "within_channel":
        means = in_rank_of(layer, "avg_pool")(x * x, size, 1, size // 2)
        return x / (layer.k + layer.alpha * means) ** layer.beta
    # PyTorch's even window reaches further back, and cuDNN's further ahead.
    return F.local_response_norm(x.flip(1), size, layer.alpha, layer.beta, layer.k).flip(1)


def activation(layer, t, training):
    return {
        "relu": F.relu,
        "sigmoid": torch.sigmoid,
        "tanh": torch.tanh,
        "clipped_relu": lambda x: F.hardtanh(x, 0, layer.coef or 6),
        "soft_relu": F.softplus,
        "elu": lambda x: F.elu(x, layer.coef or 1),
        "selu": F.selu,
        "leaky_relu": F.leaky_relu,
        "threshold_relu": lambda x: F.threshold(x, 1, 0),
        "relu1": F.hardtanh,
        # PyTorch's own gradient has a slope that is rounded to float32.
        "hardsigmoid": lambda x: F.hardsigmoid(x).detach() + (z := F.relu6(x + 3) / 6) - z.detach(),
        "softsign": F.softsign,
        "gelu": F.gelu,
        "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
        "silu": F.silu,
        "hardswish": F.hardswish,
        "rsqrt": torch.rsqrt,
        "sin": torch.sin,
        "cos": torch.cos,
        "abs": torch.abs,
        "linear": lambda x: layer.coef * x + layer.offset,
        "square": torch.square,
        "pow": lambda x: x.pow(layer.coef or 2),
        "exp": torch.exp,
        "log": torch.log,
    }[layer.activation_mode](t["x"])


def weights(t, inner_axis=-1):
    if "w_scale" not in t:
        return t["w"]
    group = t["w"].shape[inner_axis] // t["w_scale"].shape[inner_axis]
    return t["w"] * t["w_scale"].repeat_interleave(group, inner_axis)


def fully_connected(layer, t, training):
    y = F.linear(t["x"].flatten(1), weights(t).flatten(1), t.get("b"))
    return y.reshape(*y.shape, *[1] * (t["x"].ndim - 2))


def matmul(layer, t, training):
    return (t["x"].mT if layer.transpose_a else t["x"]) @ (
        weights(t).mT if layer.transpose_b else weights(t, -2)
    )


def softmax(layer, t, training):
    function = F.log_softmax if layer.softmax_algo == "log" else F.softmax
    x = t["x"].flatten(1) if layer.softmax_mode == "instance" else t["x"]
    return function(x, dim={"height": -2, "width": -1}.get(layer.softmax_mode, 1)).reshape(
        layer.input_shape
    )


def batchnorm(layer, t, training):
    x = t["x"] if layer.batchnorm_mode == "spatial" else t["x"].flatten(1)
    running = (t[name].detach().view(-1) for name in ("running_mean", "running_variance"))
    affine = (t["scale"].view(-1), t["shift"].view(-1))
    y, t["mean"], t["inverse_std"] = torch.native_batch_norm(
        x, *affine, *running, training, layer.exp_avg_factor, layer.epsilon
    )
    return y.reshape(layer.input_shape)


def dropout(layer, t, training):
    if not training:
        return F.dropout(t["x"], layer.dropout_probability, training=False)
    scale = F.dropout(torch.ones(1000, dtype=torch.float64), layer.dropout_probability).max()
    return t["x"] * t["mask"] * scale


def bypass(layer, t, training):
    return t["x"].clone()


def layernorm(layer, t, training):
    if layer.layernorm_mode == "rms":
        return F.rms_norm(t["x"], t["x"].shape[1:], t["scale"][0], layer.epsilon)
    return F.layer_norm(t["x"], t["x"].shape[1:], t["scale"][0], t["shift"][0], layer.epsilon)


def instancenorm(layer, t, training):
    affine = {"weight": t["scale"].view(-1), "bias": t["shift"].view(-1)}
    return F.instance_norm(t["x"], **affine, eps=layer.epsilon)


def operands(t):
    return [t[name] for name in sorted(t) if name.startswith("x")]


def eltwise(layer, t, training):
    if layer.eltwise_mode in ("sub", "div"):
        return getattr(torch, layer.eltwise_mode)(*operands(t))
    stacked = torch.stack(torch.broadcast_tensors(*operands(t)))
    return getattr(stacked, layer.eltwise_mode.replace("max", "amax"))(0)


def transpose(layer, t, training):
    return torch.einsum(f"{layer.shape_keys}->{layer.order}", t["x"])


def gather(layer, t, training):
    steps = torch.arange(layer.num_indices)
    positions = t["indices"].long() if layer.start is None else layer.start + layer.step * steps
    return t["x"].index_select(layer.shape_keys.index(layer.axis), positions)


def cast(layer, t, training):
    """Only quantising rounds in float64. The verifier allows for the rounding of a float."""
    x, zero = t["x"].detach(), layer.zero_point
    if layer.quantises:
        limits = torch.iinfo(getattr(torch, layer.to_type))
        y = torch.fake_quantize_per_tensor_affine(x.float(), STEP, zero, limits.min, limits.max)
        return (y.double() / STEP).round() + zero
    return torch.sub(x, zero).mul(STEP) if layer.scaled else t["x"].clone()


def reduce(layer, t, training):
    x, letters = t["x"], layer.shape_keys if layer.axes == "all" else layer.axes
    over = [layer.shape_keys.index(letter) for letter in letters]
    if layer.reduce_mode == "prod":
        for axis in over:
            x = x.prod(axis, keepdim=True)
        return x
    if layer.reduce_mode in ("abs_sum", "square_sum"):
        power = 1 if layer.reduce_mode == "abs_sum" else 2
        return torch.linalg.vector_norm(x, power, over, keepdim=True) ** power
    name = {"max": "amax", "min": "amin"}.get(layer.reduce_mode, layer.reduce_mode)
    return getattr(x, name)(over, keepdim=True)


def concat(layer, t, training):
    return torch.cat(operands(t), layer.shape_keys.index(layer.axis))


def split(layer, t, training):
    axis = layer.shape_keys.index(layer.axis)
    if layer.sizes:
        return t["x"].split([int(size) for size in layer.sizes.split("+")], axis)
    return t["x"].tensor_split(layer.num_parts, axis)


def pad(layer, t, training):
    x = t["x"]
    if layer.pad_mode == "constant":
        return F.pad(x, pads(layer), value=layer.pad_value)
    if layer.pad_mode != "symmetric":
        return F.pad(x, pads(layer), layer.pad_mode.replace("edge", "replicate"))
    for axis, (before, after) in enumerate(np.reshape(pads(layer), (-1, 2)), 1):
        mirror, size = x.flip(-axis), x.shape[-axis]
        x = torch.cat([mirror, x, mirror], -axis).narrow(
            -axis, size - before, before + size + after
        )
    return x


def resize(layer, t, training):
    mode = {"nearest": "nearest-exact", "bilinear": "trilinear" if layer.d else "bilinear"}
    return F.interpolate(t["x"], each_axis(layer, "output_size"), mode=mode[layer.resize_mode])


def cross_entropy(layer, t, training):
    labels = t["labels"] if layer.label_mode == "dense" else t["labels"][:, 0].long()
    return F.cross_entropy(t["x"], labels, reduction=layer.reduce_mode).reshape(layer.output_shape)


def attention(layer, t, training):
    qkv = t["x"], t["k"], t["v"]
    if layer.causal != "bottom_right" and not (layer.window or layer.mask):
        return F.scaled_dot_product_attention(*qkv, is_causal=layer.causal, enable_gqa=True)
    diagonal = layer.kv_length - layer.query_length if layer.causal == "bottom_right" else 0
    is_seen = torch.ones(layer.query_length, layer.kv_length, dtype=torch.bool)
    is_seen = is_seen.tril(diagonal) if layer.causal else is_seen
    is_seen = is_seen.triu(diagonal - layer.window + 1) if layer.window else is_seen
    mask = t["mask"].detach().masked_fill(~is_seen, -torch.inf) if layer.mask else is_seen
    return F.scaled_dot_product_attention(*qkv, mask, enable_gqa=True)


def embedding(layer, t, training):
    return F.embedding(t["x"].flatten().long(), t["w"])[..., None, None]


def rope(layer, t, training):
    """As a product of complex numbers."""
    turned, rest = t["x"].tensor_split([layer.rotary_size], -1)
    sizes, axis = ((2, -1), -2) if layer.rope_mode == "half" else ((-1, 2), -1)
    z = torch.complex(*turned.unflatten(-1, sizes).unbind(axis)) * torch.complex(t["cos"], t["sin"])
    return torch.cat([torch.stack([z.real, z.imag], axis).flatten(-2), rest], -1)


def gated_activation(layer, t, training):
    return activation(layer, t, training) * t["up"]


def moe(layer, t, training):
    """Token by token, with Mixtral's routing."""
    gate, up, down = (
        weights({key.replace(name, "w"): t[key] for key in t if key.startswith(name)})
        for name in ("w_gate", "w_up", "w_down")
    )
    shares, chosen = t["scores"].softmax(1).topk(layer.top_k)
    x = t["x"].reshape(layer.tokens, 1, -1, 1)
    hidden = activation(layer, {"x": gate[chosen] @ x}, training) * (up[chosen] @ x)
    return torch.einsum("tk,tkcz->tcz", F.normalize(shares, p=1), down[chosen] @ hidden)[..., None]


@pytest.mark.parametrize(
    "case", [Case(layer, mode) for layer in examples() for mode in layer.modes], ids=lambda c: c.id
)
def test_the_reference_agrees(case):
    torch.manual_seed(0)
    layer = case.layer
    inputs = make_inputs(Case(layer, Mode.FORWARD)) | make_inputs(case)
    inputs = widened(layer, inputs)
    ours = layer.reference(np, case.mode, {name: inputs[name] for name in case.inputs})

    theirs = {
        name: torch.tensor(array, requires_grad=array.dtype.kind == "f")
        for name, array in inputs.items()
    }
    ys = globals()[layer.kind](layer, theirs, case.mode is not Mode.INFERENCE)
    ys = {f"y{at or ''}": y for at, y in enumerate(ys if isinstance(ys, tuple) else [ys])}
    theirs |= ys
    assert theirs["y"].shape == layer.output_shape
    if case.mode.is_backward:
        torch.autograd.backward(list(ys.values()), [theirs[f"d{name}"] for name in ys])
        theirs = {f"d{name}": theirs[name].grad for name in inputs}

    assert {n: a.shape for n, a in ours.items()} == {n: s.shape for n, s in case.outputs.items()}
    for name, array in ours.items():
        expected = theirs[name].detach().numpy().reshape(array.shape)
        np.testing.assert_allclose(array, expected, rtol=1e-11, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("mode", ["max", "avg_include_padding", "avg_exclude_padding"])
def test_ceil_is_pytorchs_rule(mode):
    torch.manual_seed(0)
    for size, kernel, stride, pad in np.ndindex(9, 5, 4, 3):
        if 0 in (size, kernel, stride) or 2 * pad > kernel or kernel > size:
            continue
        keys = f"h={size} w={size} kernel_size={kernel} stride={stride} pad={pad}"
        layer = parse_layer(f"pooling n=1 c=1 {keys} pool_mode={mode} pad_mode=ceil")
        x = torch.randn(layer.input_shape, dtype=torch.float64)
        if mode == "max":
            expected = F.max_pool2d(x, kernel, stride, pad, ceil_mode=True)
        else:
            expected = F.avg_pool2d(x, kernel, stride, pad, True, mode == "avg_include_padding")
        y = layer.reference(np, Mode.FORWARD, {"x": x.numpy()})["y"]
        np.testing.assert_allclose(y, expected, atol=1e-12, strict=True, err_msg=keys)
