"""Exporting a matrix. What is written is read back, so that every loss can be named."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

from layermark.config.axes import DEFAULTS
from layermark.config.matrix import Entry, cases_of, check_size
from layermark.core.axes import Layout
from layermark.core.case import Case
from layermark.core.errors import BadInput, Unsupported
from layermark.core.layer import Layer, shorthand
from layermark.core.values import spell
from layermark.layers.fully_connected import FullyConnected
from layermark.layers.layernorm import LayerNorm
from layermark.layers.matmul import Matmul
from layermark.layers.softmax import Softmax
from layermark.workloads.readers.draft import layernorm_keys, softmax_keys
from layermark.workloads.source_layer import SourceLayer, passes_of
from layermark.workloads.writers._base import Writer, plain
from layermark.workloads.writers.benchdnn import Benchdnn
from layermark.workloads.writers.dnnmark import Dnnmark
from layermark.workloads.writers.miopen import Miopen

FORMATS: dict[str, type[Writer]] = {"dnnmark": Dnnmark, "miopen": Miopen, "benchdnn": Benchdnn}

# A layer that loses only these, and keeps its shapes, does nearly the same work.
_MINOR = {
    *("bias", "epsilon", "exp_avg_factor", "save_intermediates", "random_seed"),
    *("conv_mode", "pad_end", "output_pad", "axes", "n", "c"),
}
_MAJOR = ("precision=int8", "layout=nc1hwc0")  # with these lost, other kernels would run


@dataclass
class Export:
    lines: list[str]
    written: int = 0
    losses: dict[str, dict[str, None]] = field(default_factory=dict)  # with the layers' names


def exported(entries: Sequence[Entry], name: str) -> Export:
    check_size(entries, {})
    writer = FORMATS[name]()
    uses = [(item, case) for entry in entries for item, *_, case in cases_of(entry, DEFAULTS)]
    export = Export(list(writer.preamble))
    for item, case in writer.arranged(uses):
        try:
            case.check_defined()
            text = writer.text(item, case)
            lost = _lost(item, case, writer.read_back(text))
            loss = f"{name} cannot express {', '.join(lost)}" if lost else ""
            export.written += 1
        except (BadInput, Unsupported) as error:
            reason = error.problem if isinstance(error, BadInput) else error
            text, loss = "", f"left out, since {name} cannot express it: {reason}"
        if loss:
            export.losses.setdefault(loss, {})[item.name] = None
            export.lines.append(f"# {plain(item.name)}: {loss}")
        export.lines += text.splitlines()
    return export


def _lost(item: SourceLayer, case: Case, back: SourceLayer) -> list[str]:
    """Raises where the other tool would do other work."""
    other = back.layer
    layer = case.layer if other.input_shape == case.layer.input_shape else _in_rows(case)
    if other.kind != layer.kind:
        raise Unsupported(f"it would be a {other.kind}")
    keys = {
        shorthand(key.name): spell(getattr(layer, key.name))
        for key in fields(layer)
        if getattr(layer, key.name) != getattr(other, key.name)
    }
    lost = [f"{key}={value}" for key, value in keys.items()]
    if keys.keys() - _MINOR or _outline(layer) != _outline(other):
        raise Unsupported(", ".join(lost))
    axes = {
        "mode": (case.mode, case.mode in (back.modes or passes_of(other, DEFAULTS["modes"]))),
        "precision": (case.precision, case.precision == (back.precision or "f32")),
        "layout": (case.layout, case.layout == (back.layout or "nchw")),
        "count": (item.count, item.count == back.count),
    }
    lost += [f"{axis}={value}" for axis, (value, is_kept) in axes.items() if not is_kept]
    if major := [loss for loss in lost if loss in _MAJOR]:
        raise Unsupported(", ".join(major))
    return lost


def _in_rows(case: Case) -> Layer:
    """The readers' spelling of the same work on the same memory: like axes are merged."""
    layer, shape = case.layer, case.layer.input_shape
    if isinstance(layer, LayerNorm) and case.layout is not Layout.NC1HWC0:
        keys = layernorm_keys(shape, 1, not layer.is_centred) | {"epsilon": layer.epsilon}
    elif isinstance(layer, Softmax) and layer.softmax_mode in ("height", "width"):
        keys = softmax_keys(shape, *layer.summed_axes) | {"softmax_algo": layer.softmax_algo}
    elif case.weight_formats and (rows := _as_one_product(layer)):
        return rows
    else:
        return layer
    return layer.from_keys({key: spell(value) for key, value in keys.items()})


def _as_one_product(layer: Layer) -> Layer | None:
    """A product with one matrix of weights is read as a fully connected layer on flat rows."""
    if isinstance(layer, FullyConnected):
        return replace(layer, c=layer.features, d=None, h=1, w=1)
    if not isinstance(layer, Matmul) or layer.n * layer.c > 1 or layer.transpose_a:
        return None
    flat = FullyConnected(n=layer.h, c=layer.w, h=1, w=1, num_output=layer.num_output)
    return flat.with_weights(layer.weights, layer.group_size)


def _outline(layer: Layer) -> object:
    """A matmul's n and c may be merged into one batch."""
    n, c, *image = layer.output_shape
    return n * c, image, getattr(layer, "is_transposed", False)
