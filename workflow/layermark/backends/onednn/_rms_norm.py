"""RMS norm of binaries and reductions, in f32, for where oneDNN's own is missing or wrong."""

from dataclasses import replace

import numpy as np

from layermark.backends.onednn._plan import Binary, Plan, Steps, Unary
from layermark.backends.onednn._planner import Planner
from layermark.layers.layernorm import LayerNorm


def composed_rms_norm(layer: LayerNorm, planner: Planner) -> Steps:
    planner.rows(layer.input_shape)  # refuses a layout that pads the rows
    # The rows are the channels of one image, for which oneDNN has tuned broadcasts.
    rows, width, views = layer.n, layer.population, planner.as_rows()
    whole, by_row, by_column = (1, rows, width), (1, rows, 1), (1, 1, width)
    in_f32 = dict.fromkeys(("terms", "unit", "wide"), whole) | dict.fromkeys(
        ("inverse", "mean"), by_row
    )
    in_f32 |= {"ones": (1, 1, rows), "sums": by_column}
    memory = {name: planner.memory(shape, "plain", np.float32) for name, shape in in_f32.items()}
    memory |= dict.fromkeys(("x", "y", "dx", "dy"), planner.memory(whole, "plain"))
    memory |= dict.fromkeys(("scale", "dscale"), planner.memory(by_column, "plain"))

    def by(function: str, operand: str) -> Binary:
        return Binary(function, operand, memory[operand])

    def binary(result: str, start: str, first: Binary, *then: Unary | Binary) -> Plan:
        ends = (memory[start], first.descriptor, memory[result])
        names = {"SRC": start, "SRC_1": first.operand, "DST": result}
        arguments = (planner.engine, f"dnnl_binary_{first.function}", *ends)
        return Plan("binary", arguments, names=names, views=views, then=then)

    arguments = (planner.engine, "dnnl_reduction_mean", memory["terms"], memory["mean"], 0, 0)
    mean_of_terms = Plan("reduction", arguments, names={"SRC": "terms", "DST": "mean"})
    root = (Unary("linear", 1, layer.epsilon), Unary("pow", 1, -0.5))
    # A tuned binary writes the type that it reads first.
    wide = "x" if planner.itemsize == 4 else "wide"
    widening = replace(planner.reorder(("x", memory["x"]), (wide, memory[wide])), views=views)
    steps = [*[widening] * (wide != "x"), binary("terms", wide, by("mul", wide)), mean_of_terms]
    steps.append(binary("inverse", "mean", by("max", "mean"), *root))
    if not planner.mode.is_backward:
        steps.append(binary("y", "x", by("mul", "scale"), by("mul", "inverse")))
        return Steps(steps, {name: memory[name] for name in (wide, "terms", "mean", "inverse")})
    # A product with ones sums over the rows, for which a reduction has no tuned kernel.
    operands = (planner.engine, memory["ones"], memory["terms"], None, memory["sums"])
    names = {"SRC": "ones", "WEIGHTS": "terms", "DST": "sums"}
    gradients = [
        binary("unit", wide, by("mul", "inverse")),
        binary("terms", "unit", by("mul", "dy")),
        Plan("matmul", operands, names=names).given(ones=np.ones(rows, np.float32)),
        planner.reorder(("sums", memory["sums"]), ("dscale", memory["dscale"])),
        binary("terms", "terms", by("mul", "scale")),
        mean_of_terms,
        binary("unit", "unit", by("mul", "mean")),
        binary("dx", "dy", by("mul", "scale"), by("sub", "unit"), by("mul", "inverse")),
    ]
    return Steps(gradients, {name: memory[name] for name in in_f32}, beforehand=steps)
