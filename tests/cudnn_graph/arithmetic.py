"""Computing a graph on the host, from nothing but the frontend's own JSON and the addresses."""

import json
import struct

import ml_dtypes
import numpy as np

from tests.cuda.host_arrays import convolve, to_tf32, view

_TYPES = {"FLOAT": np.float32, "HALF": np.float16, "BFLOAT16": ml_dtypes.bfloat16}


def describe(graph):
    return json.loads(repr(graph))


def compute(description, addresses, in_tf32=False):
    tensors = {tensor["uid"]: tensor for tensor in description["tensors"].values()}
    stored = {uid: _view(t, addresses[uid]) for uid, t in tensors.items() if not t["is_virtual"]}
    values = dict(stored)
    for node in description["nodes"]:
        assert node["compute_data_type"] == "FLOAT"
        read = to_tf32 if in_tf32 and node["tag"] != "POINTWISE" else np.float64
        given = {role: read(values[uid]) for role, uid in node["inputs"].items()}
        (uid,) = node["outputs"].values()
        result = _NODES[node["tag"]](node, given, tensors[uid]["dim"])
        assert list(result.shape) == tensors[uid]["dim"]
        values[uid] = result.astype(_TYPES[tensors[uid]["data_type"]])
        if uid in stored:
            stored[uid][...] = values[uid]


def _view(tensor, address):
    return view(address, _TYPES[tensor["data_type"]], tensor["dim"], tensor["stride"])


def _convolution(node, given, shape):
    given = {role.removeprefix("D"): array for role, array in given.items()}
    geometry = (node[key] for key in ("pre_padding", "post_padding", "stride", "dilation"))
    return convolve(given, shape, *geometry, flipped=node["math_mode"] == "CONVOLUTION")


def _pointwise(node, given, _):
    """A backward mode takes the gradient, and then the input of the forward function."""
    a, b, clip = given["IN_0"], given.get("IN_1"), node["relu_upper_clip"]
    ceiling = struct.unpack(">f", bytes.fromhex(clip))[0] if clip else np.inf
    return {
        "ADD": lambda: a + b,
        "RELU_FWD": lambda: np.clip(a, 0, ceiling),
        "RELU_BWD": lambda: a * ((b > 0) & (b < ceiling)),
        "SIGMOID_FWD": lambda: 1 / (1 + np.exp(-a)),
        "SIGMOID_BWD": lambda: a / (2 + 2 * np.cosh(b)),
        "TANH_FWD": lambda: np.tanh(a),
        "TANH_BWD": lambda: a / np.cosh(b) ** 2,
        "SOFTPLUS_FWD": lambda: np.logaddexp(0, a),
        "SOFTPLUS_BWD": lambda: a / (1 + np.exp(-b)),
    }[node["mode"]]()


_NODES = {
    **dict.fromkeys(("CONV_FPROP", "CONV_DGRAD", "CONV_WGRAD"), _convolution),
    "MATMUL": lambda _, given, __: given["A"] @ given["B"],
    "POINTWISE": _pointwise,
}
