"""Inputs cut from two long random arrays: drawing and reordering them would outlast the timing."""

import numpy as np

from layermark.core.axes import Mode, Precision
from layermark.core.case import Case
from layermark.core.tensors import Array, Arrays
from layermark.layers.bypass import Bypass
from layermark.verify.inputs import make_inputs

_SOURCES = (Mode.FORWARD, Mode.BACKWARD_DATA)  # a bypass draws other values in each


class Inputs:
    def __init__(self) -> None:
        self._drawn: dict[tuple[Mode, Precision], Array] = {}

    def of(self, case: Case) -> Arrays:
        """Indexed as NCHW, and lying in memory in the case's layout."""
        inputs = {}
        for number, (name, spec) in enumerate(case.inputs.items()):
            values = self._values(_SOURCES[number], case.precision, spec.size)
            order = case.layout.order(len(spec.shape))
            stored = values.reshape([spec.shape[axis] for axis in order])
            scaled = stored if spec.scale == 1 else stored * spec.scale
            inputs[name] = scaled.transpose(np.argsort(order))
        return inputs

    def _values(self, source: Mode, precision: Precision, size: int) -> Array:
        if len(self._drawn.get((source, precision), ())) < size:
            [values] = make_inputs(Case(Bypass(n=1, c=size, h=1, w=1), source, precision)).values()
            self._drawn[source, precision] = values.ravel()
        return self._drawn[source, precision][:size]
