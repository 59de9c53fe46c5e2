"""Computing a graph on the host, from nothing but the frontend's own JSON and the addresses."""

import ctypes
import json
import struct

import ml_dtypes
import numpy as np
from scipy.special import expit, logsumexp, ndtr

from tests.cuda.host_arrays import convolve, to_tf32, view

_TYPES = {"FLOAT": np.float32, "HALF": np.float16, "BFLOAT16": ml_dtypes.bfloat16}
_TYPES |= {"INT8": np.int8, "FP8_E4M3": ml_dtypes.float8_e4m3fn, "FP8_E5M2": ml_dtypes.float8_e5m2}


def describe(graph):
    return json.loads(repr(graph))


def compute(description, addresses, in_tf32=False):
    """A scalar that the frontend made itself has no address of ours; its node has its value."""
    tensors = {tensor["uid"]: tensor for tensor in description["tensors"].values()}
    stored = {
        uid: _view(tensor, addresses[uid])
        for uid, tensor in tensors.items()
        if not tensor["is_virtual"] and not tensor["pass_by_value"]
    }
    values = dict(stored)
    for node in description["nodes"]:
        assert node.get("compute_data_type", "FLOAT") == "FLOAT"
        read = to_tf32 if in_tf32 and node["tag"].startswith(("CONV", "MATMUL")) else np.float64
        given = {role: read(values[uid]) for role, uid in node["inputs"].items() if uid in values}
        shapes = {role: tensors[uid]["dim"] for role, uid in node["outputs"].items() if uid}
        results = _NODES[node["tag"]](node, given, shapes)
        for role, shape in shapes.items():
            uid, result = node["outputs"][role], results[role]
            assert list(result.shape) == shape
            values[uid] = result.astype(_TYPES[tensors[uid]["data_type"]])
            if uid in stored:
                stored[uid][...] = values[uid]


def _view(tensor, address):
    if tensor["is_pass_by_value"]:  # in the host's memory
        return np.full(tensor["dim"], ctypes.c_float.from_address(address).value)
    return view(address, _TYPES[tensor["data_type"]], tensor["dim"], tensor["stride"])


def _number(text, default=None):
    return struct.unpack(">f", bytes.fromhex(text))[0] if text else default


def _convolution(node, given, shapes):
    ((result, shape),) = shapes.items()
    given = {role.removeprefix("D"): array for role, array in given.items()}
    geometry = (node[key] for key in ("pre_padding", "post_padding", "stride", "dilation"))
    return {result: convolve(given, shape, *geometry, flipped=node["math_mode"] == "CONVOLUTION")}


def _curve(name, node):
    low, high = _number(node["relu_lower_clip"], 0), _number(node["relu_upper_clip"], np.inf)
    slope = _number(node["relu_lower_clip_slope"], 0)
    return {
        "RELU": lambda x: np.where(x < low, low + slope * (x - low), np.minimum(x, high)),
        "SIGMOID": expit,
        "TANH": np.tanh,
        "SOFTPLUS": lambda x: np.logaddexp(0, x),
        "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
        "GELU": lambda x: x * ndtr(x),
        "GELU_APPROX_TANH": lambda x: x * expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)),
        "SWISH": lambda x: x * expit(x),
    }[name]


_PLAIN = {
    **{"IDENTITY": np.positive, "ABS": np.abs, "EXP": np.exp, "LOG": np.log},
    **{"ADD": np.add, "MUL": np.multiply, "DIV": np.divide, "POW": np.power, "MAX": np.maximum},
    **{"CMP_GT": np.greater, "CMP_EQ": np.equal, "SUB": np.subtract, "NEG": np.negative},
    "RSQRT": lambda x: x**-0.5,
}


def _pointwise(node, given, _):
    """A backward mode takes the gradient, and then the input of the forward function."""
    operands = [given[role] for role in sorted(given)]
    if node["mode"] in _PLAIN:
        return {"OUT_0": _PLAIN[node["mode"]](*operands)}
    name, _, direction = node["mode"].rpartition("_")
    curve, step = _curve(name, node), 1e-7
    if direction == "FWD":
        return {"OUT_0": curve(*operands)}
    dy, x = operands
    return {"OUT_0": dy * (curve(x + step) - curve(x - step)) / (2 * step)}


def _mean_to(shape, array):
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return array.mean(axis=axes, keepdims=True)


def _norm(node, given, _):
    x = given["X"]
    axes = tuple(range(2 if node["tag"] == "INSTANCE_NORM" else 1, x.ndim))
    mean = x.mean(axis=axes, keepdims=True) * (node["tag"] != "RMS_NORM")
    inverse = (((x - mean) ** 2).mean(axis=axes, keepdims=True) + given["EPSILON"]) ** -0.5
    y = (x - mean) * inverse * given["SCALE"] + given.get("BIAS", 0)
    return {"Y": y, "MEAN": mean, "INV_VARIANCE": inverse}


def _norm_backward(_, given, shapes):
    """It reads the statistics that the forward pass saved, and does not compute them again."""
    dy, inverse = given["DY"], given["INV_VARIANCE"]
    unit, scaled = (given["X"] - given.get("MEAN", 0)) * inverse, dy * given["SCALE"]
    dx = scaled - unit * _mean_to(inverse.shape, scaled * unit)
    dx -= _mean_to(inverse.shape, scaled) * ("MEAN" in given)
    terms = dy.size / given["SCALE"].size
    dscale, dbias = (terms * _mean_to(shapes["DSCALE"], each) for each in (dy * unit, dy))
    return {"DX": dx * inverse, "DSCALE": dscale, "DBIAS": dbias}


def _attention(node, given, _):
    q, scale = given["Q"], _number(node["attn_scale_value"])
    # The frontend may describe the keys as transposed, which leaves their memory as it is.
    k, v = (a.swapaxes(2, 3) if a.strides[3] > a.strides[2] else a for a in map(given.get, "KV"))
    batch, kv_heads, length, _ = k.shape
    k, v = (each.repeat(q.shape[1] // kv_heads, axis=1) for each in (k, v))
    scores = scale * q @ k.swapaxes(2, 3) + given.get("Bias", 0)
    diagonal = {"TOP_LEFT": 0, "BOTTOM_RIGHT": length - q.shape[2]}[node["diagonal_alignment"]]
    if node["right_bound"] is not None:
        scores = np.where(
            np.tri(q.shape[2], length, diagonal + node["right_bound"]), scores, -np.inf
        )
    if node["left_bound"] is not None:
        scores = np.where(
            np.tri(q.shape[2], length, diagonal - node["left_bound"]), -np.inf, scores
        )
    stats = given.get("Stats", logsumexp(scores, axis=3, keepdims=True))
    shares = np.exp(scores - stats)
    if "dO" not in given:
        return {"O": shares @ v, "Stats": stats}
    dy = given["dO"]
    by_score = scale * shares * (dy @ v.swapaxes(2, 3) - (dy * given["O"]).sum(3, keepdims=True))
    dk, dv = (
        each.reshape(batch, kv_heads, -1, *each.shape[2:]).sum(axis=2)
        for each in (by_score.swapaxes(2, 3) @ q, shares.swapaxes(2, 3) @ dy)
    )
    return {"dQ": by_score @ k, "dK": dk, "dV": dv}


_NORMS = ("LAYER_NORM", "RMS_NORM", "INSTANCE_NORM")
_NODES = {
    **dict.fromkeys(("CONV_FPROP", "CONV_DGRAD", "CONV_WGRAD"), _convolution),
    **dict.fromkeys(_NORMS, _norm),
    **dict.fromkeys((f"{tag}_BPROP" for tag in _NORMS), _norm_backward),
    **dict.fromkeys(("SDPA", "SDPA_BWD"), _attention),
    "MATMUL": lambda _, given, __: {"C": given["A"] @ given["B"]},
    "POINTWISE": _pointwise,
}
