"""Tiny models."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NET = """
import torch
from torch import nn


def build():
    layers = nn.Conv2d(3, 20, 3), nn.BatchNorm2d(20), nn.ReLU(), nn.Conv2d(20, 32, 3), nn.Dropout()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512, 16)).eval(), torch.randn(2, 3, 8, 8)


def learning():
    model, x = build()
    return model.train(), x
"""


def onnx_file(path):
    """Two products, with a ReLU between them, and a cumulative sum, which is no layer."""
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "w1"], ["a"], "first"),
        helper.make_node("Add", ["a", "b"], ["c"], "bias"),
        helper.make_node("Relu", ["c"], ["d"], "relu"),
        helper.make_node("MatMul", ["d", "w2"], ["e"], "second"),
        helper.make_node("CumSum", ["e", "axis"], ["y"], "running"),
    ]
    shapes = {"w1": (16, 32), "b": (32,), "w2": (32, 16)}
    arrays = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    weights = [numpy_helper.from_array(a, n) for n, a in (arrays | {"axis": np.array(1)}).items()]
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", 16]) for n in "xy")
    graph = helper.make_graph(nodes, "tiny", [x], [y], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path
