"""The file that `layermark init --kernel` writes: a kernel that passes as it is."""

import inspect
import textwrap

from layermark.backends.function.signature import tensors_of_type
from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import Role
from layermark.layers import parse_layer
from layermark.pipeline.excerpt import excerpt

_TEMPLATE = '''"""A kernel for the layer type {kind}. It passes as it is, so change it and try:

    layermark bench "{example}" --backend {kind}.py:{kind}
    layermark check {kind}.py:{kind} {kind}
    layermark race "{example}" --with auto --with {kind}.py:{kind}
"""

{imports}


def {kind}(mode, {tensors}, **keys):
    """{summary}

    Parameters are filled by name, so keep only those that you need. A tensor that is not in the
    pass is None. Fill the outputs or, if you do not take them, return them. In the example above:

{passes}

{keys}
    """{refusal}
    plain_numpy(mode, {arguments}, **keys)  # put your own code here


# The rest is the layer's definition, for reference. Delete it once nothing calls it.


def plain_numpy(mode, **given):
    """Computes one pass in float32, and writes the results into the outputs."""
    arrays = {{name: value for name, value in given.items() if isinstance(value, np.ndarray)}}
    keys = {{key.name: given.get(key.name + "_", given.get(key.name)) for key in fields({cls})}}
    wide = {{n: {as_given}a.astype(np.float32) for n, a in arrays.items()}}
    for name, values in {cls}(**keys).reference(np, Mode(mode), wide).items():
        arrays[name][...] = values


{definitions}
'''
_REFUSAL = """
    if x is not None and x.dtype == np.int8:
        raise NotImplementedError("no int8 yet")  # the row is then `unsupported`"""


def starter(layer_type: type[Layer]) -> str:
    kind = layer_type.kind
    examples = [parse_layer(f"{kind} {keys}") for keys in layer_type.examples]
    example, tensors = examples[0], tensors_of_type(kind)
    imports, definitions = excerpt(layer_type, Mode)
    imports = [line for line in imports if line != "import numpy as np"]
    indices = {
        name
        for layer in examples
        for mode in layer.modes
        for name, spec in layer.inputs(mode).items()
        if spec.role is Role.INDEX
    }
    keys = ", ".join(key + "_" * (key in tensors) for key in layer_type.spellings())
    sentence = f"Any of the layer's keys can be a parameter too: {keys}."
    as_given = f'a if n in {sorted(indices)} and a.dtype.kind == "i" else ' * bool(indices)
    return _TEMPLATE.format(
        kind=kind,
        cls=layer_type.__name__,
        example=example,
        imports="\n".join(
            [*sorted({*imports, "from dataclasses import fields"}), "", "import numpy as np"]
        ),
        tensors=", ".join(tensors),
        arguments=", ".join(f"{name}={name}" for name in tensors),
        summary=str(inspect.getmodule(layer_type).__doc__).splitlines()[0],
        passes="\n".join(f"        {_describe(example, mode)}" for mode in example.modes),
        keys=textwrap.fill(sentence, 100, initial_indent="    ", subsequent_indent="    "),
        refusal=_REFUSAL * bool(example.in_int8),
        as_given=as_given,
        definitions="\n\n\n".join(definitions),
    )


def _describe(layer: Layer, mode: Mode) -> str:
    reads, writes = (
        ", ".join(f"{name}{list(spec.shape)}" for name, spec in specs.items())
        for specs in (layer.inputs(mode), layer.outputs(mode))
    )
    return f'mode "{mode}": {reads} -> {writes}'
