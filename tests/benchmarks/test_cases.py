import csv

import numpy as np
import pytest

from benchmarks.peers.cases import (
    DEEPBENCH,
    PASSES,
    bandwidth_cases,
    convolution_cases,
    read_shapes,
)
from benchmarks.peers.inputs import Inputs
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case
from layermark.core.errors import BadInput
from layermark.layers import parse_layer

SMALL = "convolution n=2 c=3 h=9 w=7 num_output=4 kernel_size=3"


def test_the_shapes_are_deepbenchs_training_set(test_data):
    with (test_data / "deepbench/deepbench_conv.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if row.pop("set") == "training"]
    keys = {"k": "num_output", "filter_w": "kernel_size_w", "filter_h": "kernel_size_h"}
    lines = (" ".join(f"{keys.get(key, key)}={value}" for key, value in r.items()) for r in rows)
    assert len(rows) == 94
    assert read_shapes(DEEPBENCH) == [parse_layer(f"convolution {line}") for line in lines]


def test_each_distinct_case_comes_once_and_forward_first():
    cases = convolution_cases(read_shapes(DEEPBENCH), "gpu", PASSES[::-1], None)
    assert len(set(cases)) == 540
    assert [case.mode for case in cases] == [mode for mode in PASSES for _ in range(180)]
    assert {(c.precision, c.layout) for c in cases} == {("f16", "nhwc"), ("tf32", "nchw")}


def test_a_subset():
    cases = convolution_cases(read_shapes(DEEPBENCH), "cpu", [Mode.BACKWARD_DATA], 3)
    assert len({case.layer for case in cases}) == 3
    assert [case.mode for case in cases] == [Mode.BACKWARD_DATA] * 6


def test_bandwidth_tensors_have_the_size_asked_for():
    cases = bandwidth_cases("gpu", PASSES, 3)
    assert {s.least_bytes(c.precision) for c in cases for s in c.inputs.values()} == {3 << 20}


@pytest.mark.parametrize(
    "line", ["softmax n=1 c=4", f"{SMALL} bias=true", f"{SMALL} pad_h_end=1", "convolution n=1"]
)
def test_a_shape_that_cannot_be_compared_is_refused_with_its_place(tmp_path, line):
    (path := tmp_path / "shapes").write_text(f"{SMALL}  # fine\n\n{line}\n")
    with pytest.raises(BadInput, match="shapes, line 3:"):
        read_shapes(str(path))


def test_reused_inputs_are_scaled_distinct_and_already_in_their_layout():
    inputs, layer = Inputs(), parse_layer(SMALL)
    inputs.of(Case(layer.with_batch(1), Mode.FORWARD, Precision.F16))  # so that they must grow
    for mode in PASSES:
        case = Case(layer, mode, Precision.F16, Layout.NHWC)
        given = inputs.of(case)
        for name, spec in case.inputs.items():
            assert (given[name].shape, given[name].dtype) == (spec.shape, np.float16)
            assert given[name].transpose(0, 2, 3, 1).flags.c_contiguous
            assert 0.8 * spec.scale < abs(given[name]).max() <= 1.001 * spec.scale
        assert not np.array_equal(*(np.sign(each.ravel("K")[:50]) for each in given.values()))
