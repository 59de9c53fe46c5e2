import logging
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layermark.core.errors import BadInput
from layermark.layers import parse_layer
from layermark.workloads import readers
from layermark.workloads.readers import base
from layermark.workloads.sources import names_a_source, read_source, read_workloads
from tests.workloads.reading import assert_read_or_refused, damaged

LINES = """\
# From: ./bin/MIOpenDriver conv -n 1, mb1ic3ih8oc4kh3, [Convolution] and type,n
softmax n=8 c=10 name=a#1   # MIOpenDriver softmax -n 8 -c 10

"pooling c=4 h=8 w=8 kernel_size=2"
network bypass n=2 c=3 | softmax
"""


def test_a_text_file_has_a_quoted_layer_on_each_line(read):
    items = read(LINES).items
    assert [(item.name, item.states_batch) for item in items] == [
        ("a#1", True),
        ("pooling_1", False),
        ("network_2", True),
    ]
    assert items[1].layer == parse_layer("pooling n=1 c=4 h=8 w=8 kernel_size=2")
    assert read("\ufeff" + LINES.replace("\n", "\r\n")).items == items


def test_a_fault_in_what_a_user_typed_stops_the_reading(read):
    with pytest.raises(BadInput, match="line 4: the kernel spans 9"):
        read(LINES.replace("size=2", "size=9"))


def test_a_comment_does_not_decide_the_format(read):
    text = "; MIOpenDriver conv -n 1\n[Softmax]\nn=2\nc=3\nh=1\nw=1"
    assert [item.layer.kind for item in read(text).items] == ["softmax"]


@pytest.mark.parametrize("text", ["kernel,channels\n 3x3, 64", "layers:\n  - softmax c=3", "\b\b"])
def test_a_file_of_no_known_format_is_told_which_there_are(read, text):
    with pytest.raises(BadInput, match=r"expected .*an ONNX model, .*a log"):
        read(text)


def test_cases_from_bug_reports(test_data):
    items = read_source(str(test_data / "field-cases.txt")).items
    assert len(items) == 7
    assert [item.layer.output_shape[2:] for item in items[:2]] == [(79, 341), (7, 7)]


def test_a_reading_says_what_it_read_and_what_it_skipped(read, caplog):
    with caplog.at_level(logging.INFO):
        origin = read("conv -n 1\nconv -n 1\nconvfp8 -n 1\nconvfp8 -n 2").origin
    assert caplog.messages == [
        f"{origin}: read 2 layers, 1 distinct",
        f"{origin}: skipped 2 convfp8 (lines 3, 4): Layermark has no precision 'fp8'",
    ]


def test_a_file_hides_a_suite_of_its_name_but_a_folder_does_not(tmp_path):
    (tmp_path / "alexnet").mkdir()
    (tmp_path / "vgg16").write_text("softmax c=3")
    assert len(read_source("alexnet", folder=tmp_path).items) == 21
    assert len(read_source("vgg16", folder=tmp_path).items) == 1
    with pytest.raises(BadInput, match="did you mean 'resnet50'"):
        read_source("resnet-50")
    with pytest.raises(BadInput, match="there is no file"):
        read_source("lr=0.1/model.onnx")


@pytest.mark.parametrize(
    "text",
    [
        "softmax c=3 c=4\n" * 200_001,
        "type,c\n" + "nothing,3\n" * 200_001,
        "".join(f"--{key}={','.join('1' * 100)} " for key in ("mb", "dt", "dir")) + "ic3oc4",
    ],
    ids=["lines", "table", "benchdnn"],
)
def test_too_many_layers_are_refused_before_any_is_looked_at(read, text):
    with pytest.raises(BadInput, match="limit of 200,000 layers"):
        read(text)


def test_a_log_is_streamed_up_to_its_own_limit(read, monkeypatch):
    text = f"conv -n 1\n{'x' * (17 << 20)}\nconv -n 1\nconv -n 0"
    workload = read(text)
    assert (workload.items[0].count, workload.skipped[0].place.line) == (2, 4)
    monkeypatch.setattr(base, "MOST_STREAMED_BYTES", len(text) - 1)
    with pytest.raises(BadInput, match="is past the limit"):
        read(text)


@settings(max_examples=200)
@given(st.binary() | st.text() | damaged(LINES))
def test_anything_is_read_or_refused(read, content):
    assert_read_or_refused(read, content)


NEW_FORMAT = """
from layermark.workloads.readers.base import Reader
from layermark.workloads.sources import read_source

READER = Reader(
    "a pair",
    lambda source: [read_source(f"softmax c={c}") for c in source.typed.split(":")[1:]],
    knows_name=lambda source: source.typed.startswith("pair:"),
)
"""


def test_a_new_format_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "pair.py").write_text(NEW_FORMAT)
    monkeypatch.setattr(readers, "__path__", [*readers.__path__, str(tmp_path)])
    monkeypatch.setattr(readers, "_public_objects", readers._public_objects.__wrapped__)
    assert names_a_source("pair:3:5", tmp_path)
    assert [each.items[0].layer.c for each in read_workloads("pair:3:5")] == [3, 5]
    with pytest.raises(BadInput, match="has 2 workloads"):
        read_source("pair:3:5")


def test_asking_the_readers_imports_no_heavy_library():
    script = "import sys, layermark.workloads.sources as s\n"
    script += "s.read_source('softmax c=3'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "layermark.workloads.readers.onnx" in modules
    assert not {"onnx", "onnxruntime", "torch", "huggingface_hub", "pandas"} & set(modules)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accented_names_are_read_in_each_encoding_that_windows_saves(read, encoding):
    for name in ["é", "ÉTÉ", "año", "naïve", "Größe", "Ærø", "µ", "€", "3\N{MULTIPLICATION SIGN}3"]:
        for text in (f"type;name;c\r\nsoftmax;{name};3\r\n", f"softmax c=3 name={name}"):
            assert [item.name for item in read(text.encode(encoding)).items] == [name]


def test_a_long_log_that_powershell_redirected_is_streamed(read):
    text = f"conv -n 1\r\n{'x' * (9 << 20)}\r\nconv -n 1\r\n"
    assert [item.count for item in read(text.encode("utf-16")).items] == [2]
