import csv

import pytest

from benchmarks.peers.__main__ import app
from benchmarks.peers.cases import (
    DEEPBENCH,
    PASSES,
    bandwidth_batches,
    convolution_batches,
    read_shapes,
)
from layermark.core.axes import Mode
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


def test_each_distinct_case_comes_once_and_the_first_batches_have_every_pass_and_format():
    batches = convolution_batches(read_shapes(DEEPBENCH), "gpu", PASSES, None)
    cases = [case for batch in batches for case in batch.cases]
    assert len(set(cases)) == len(cases) == 540
    first = {(c.mode, c.precision, c.layout) for batch in batches[:2] for c in batch.cases}
    assert first == {(m, *form) for m in PASSES for form in (("f16", "nhwc"), ("tf32", "nchw"))}


def test_a_subset():
    (batch,) = convolution_batches(read_shapes(DEEPBENCH), "cpu", [Mode.BACKWARD_DATA], 3)
    assert [case.mode for case in batch.cases] == [Mode.BACKWARD_DATA] * 3


def test_bandwidth_tensors_have_the_size_asked_for():
    cases = [case for batch in bandwidth_batches("gpu", PASSES, 3) for case in batch.cases]
    assert {s.least_bytes(c.precision) for c in cases for s in c.inputs.values()} == {3 << 20}


@pytest.mark.parametrize("line", ["softmax n=1 c=4", "convolution n=1"])
def test_a_shape_that_cannot_be_compared_is_refused_with_its_place(tmp_path, line):
    (path := tmp_path / "shapes").write_text(f"{SMALL}  # fine\n\n{line}\n")
    with pytest.raises(BadInput, match="shapes, line 3:"):
        read_shapes(str(path))


@pytest.mark.parametrize("flag", ["--device", "--goal", "--mode", "--backend"])
def test_a_bad_flag_is_named(flag):
    with pytest.raises(BadInput, match=f"{flag}: expected"):
        app([flag, "nonsense"])
