"""The tables of docs/support.md, from the refusals that the conformance tests hold backends to."""

from functools import cache, partial
from inspect import get_annotations
from itertools import product

from layermark.core.axes import Layout, Precision
from layermark.core.case import Case
from layermark.layers import KINDS, examples
from layermark.layers._stored_weights import WEIGHT_FORMATS
from tests.cpu.refusals import numpy_refusal, onednn_refusal
from tests.cuda.refusals import cudnn_refusal, cupy_refusal
from tests.cudnn_graph.refusals import cudnn_graph_refusal
from tests.in_process import expected_refusal
from tests.libxsmm.refusals import libxsmm_refusal
from tests.miopen.refusals import miopen_refusal
from tests.reference.markdown import table
from tests.torch_backend.refusals import torch_refusal

RUN = {
    "`numpy`": numpy_refusal,
    "`onednn` 3.2": onednn_refusal,
    "`onednn` 3.13": partial(onednn_refusal, release=(3, 13)),
    "`libxsmm`": libxsmm_refusal,
    "`torch`": torch_refusal,
}
NOT_RUN = {
    "`cupy` †": cupy_refusal,
    "`cudnn` †": cudnn_refusal,
    "`cudnn_graph` †": cudnn_graph_refusal,
    "`miopen` †": miopen_refusal,
}
REFUSALS = RUN | NOT_RUN


@cache
def _cases():
    every = product(examples(), Precision, Layout)
    cases = (Case(layer, mode, *axes) for layer, *axes in every for mode in layer.modes)
    return [case for case in cases if not expected_refusal(lambda _: None, case) and _defined(case)]


def _defined(case):
    return case.precision in case.layer.precisions


def _cell(refusal, cases):
    asked = {(case.layer, case.mode) for case in cases}
    done = {(case.layer, case.mode) for case in cases if not refusal(case)}
    if done == asked:
        return "yes"
    if done == {(layer, mode) for layer, mode in asked if not mode.is_backward}:
        return "forward"
    return "some" if done else "-"


def _cells(cases):
    return tuple(_cell(refusal, cases) for refusal in REFUSALS.values())


def _variant(layer):
    keys = (key for key in get_annotations(type(layer)) if key.endswith("_mode"))
    return next((getattr(layer, key) for key in keys), "")


def _layer_rows(cases):
    for kind in KINDS:
        every = [case for case in cases if case.layer.kind == kind]
        own = [c for c in every if c.precision is not Precision.INT8 and not c.weight_formats]
        alike = {}
        for variant in dict.fromkeys(_variant(case.layer) for case in own):
            cells = _cells([case for case in own if _variant(case.layer) == variant])
            alike.setdefault(cells, []).append(variant)
        for cells, variants in alike.items():
            named = f": {', '.join(variants)}" * (len(alike) > 1)
            yield f"`{kind}`{named}", *cells
        if in_int8 := [case for case in every if case.precision is Precision.INT8]:
            yield f"`{kind}` in int8", *_cells(in_int8)
        for weights in WEIGHT_FORMATS:
            if stored := [case for case in every if weights in case.weight_formats]:
                yield f"`{kind}`, {weights} weights", *_cells(stored)


def _axis_rows(cases):
    groups = {f"`{each}`": [c for c in cases if c.precision is each] for each in Precision}
    images = [case for case in cases if not case.layer.is_row_major]
    groups |= {f"`{each}`": [c for c in images if c.layout is each] for each in Layout}
    groups["3-D"] = [case for case in cases if case.layer.d]
    for name, own in groups.items():
        kinds = ({c.layer.kind for c in own if not refusal(c)} for refusal in REFUSALS.values())
        yield name, *(len(each) or "-" for each in kinds)


def by_layer():
    return table(["Layer", *REFUSALS], _layer_rows(_cases()))


def by_axis():
    return table([f"Of {len(KINDS)} types", *REFUSALS], _axis_rows(_cases()))
