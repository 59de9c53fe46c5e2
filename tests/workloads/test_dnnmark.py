"""DNNMark's files: its own examples, its quirks, and what people do to a file."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layermark.core.errors import BadInput
from layermark.workloads.readers.dnnmark import read_dnnmark
from layermark.workloads.sources import read_source

SMALL_NET = Path(__file__).with_name("small_net.dnnmark")
TEXT = SMALL_NET.read_text()
IMAGE = "n=2\nc=3\nh=8\nw=8\n"


def read(text):
    return read_dnnmark(text, SMALL_NET)


def test_a_chain_takes_dnnmarks_defaults_and_shapes():
    image = "n=4 c=32 h=12 w=10"
    assert {item.name: str(item.layer) for item in read(TEXT)} == {
        "stem": "convolution n=4 c=3 h=12 w=10 num_output=32 kernel_size=5 pad=2"
        " conv_mode=convolution",
        "norm": f"batchnorm {image} batchnorm_mode=per_activation exp_avg_factor=1",
        "squash": f"activation {image} activation_mode=tanh",
        "contrast": f"lrn {image} k=2",
        "shrink": f"pooling {image} kernel_size=3 stride=2 pad_end=1",
        "copy": "bypass n=4 c=32 h=6 w=5",
        "thin": "dropout n=4 c=32 h=6 w=5 dropout_probability=0.25",
        "classes": "fully_connected n=4 c=32 h=6 w=5 num_output=10",
        "shares": "softmax n=4 c=10 h=1 w=1",
    }
    assert [item.name for item in read(TEXT) if not item.propagation] == ["stem"]


RESAVED = {
    "byte-order mark": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "no last newline": TEXT.rstrip(),
    "indented and spaced": TEXT.replace("\n", " \n\t").replace("=", " = "),
    "inline comments": TEXT.replace("\n", "  # a remark\n"),
    "semicolons": TEXT.replace("\n\n", " ; a remark\n; another\n"),
    "upper-case keys": re.sub(r"(?m)^\w+=|^\[.*", lambda match: match[0].upper(), TEXT),
    "upper-case values": TEXT.replace("tanh", "TANH").replace("=composed", "=Composed"),
    "a root without null": TEXT.replace("previous_layer=null\n", ""),
    "a late [DNNMark]": TEXT + "[DNNMark]\nrun_mode=standalone\nanything at all",
    "an exponent": TEXT.replace("num_output=10", "num_output=1e1"),
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_resaved_file_reads_the_same(change, tmp_path):
    (tmp_path / SMALL_NET.name).write_bytes(RESAVED[change].encode())
    assert read_source(str(tmp_path / SMALL_NET.name)).items == read(TEXT)


@pytest.mark.parametrize(
    ("keys", "output"),
    [("pad=1", (3, 3)), ("pad_h=1", (4, 3)), ("", (3, 3)), ("pad_mode=floor", (2, 2))],
)
def test_pooling_rounds_up_by_dnnmarks_own_rule(keys, output):
    (item,) = read(f"[Pooling]\nn=1\nc=1\nh=5\nw=5\nkernel_size=2\n{keys}")
    assert item.layer.output_shape[2:] == output


def test_the_last_value_wins_with_a_warning(caplog):
    (item,) = read(f"[Convolution]\n{IMAGE}kernel_size_h=7\nkernel_size=3")
    assert item.layer.window == (3, 3)
    assert "line 7: kernel_size=3 replaces line 6" in caplog.text


@pytest.mark.parametrize("line", ["algo=99", "algod=6", "conv_fwd_pref=quickest"])
def test_an_unknown_algorithm_or_preference_is_only_a_warning(line, caplog):
    assert read(f"[Convolution]\n{IMAGE}{line}") == read(f"[Convolution]\n{IMAGE}")
    assert f"line 6: {line.partition('=')[0]} is ignored" in caplog.text


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "has no layers"),
        ("# only a remark\n[DNNMark]", 1, "has no layers"),
        (f"[Polling]\n{IMAGE}", 1, "did you mean 'Pooling'"),
        (f"[Pooling\n{IMAGE}", 1, "expected a header"),
        (f"[Pooling]\n{IMAGE}strides=2", 6, "did you mean 'stride'"),
        (f"[Pooling]\n{IMAGE}stride 2", 6, "expected key=value"),
        (f"[Pooling]\n{IMAGE}stride=0", 6, "at least 1"),
        (f"[Pooling]\n{IMAGE}stride=2x", 6, "not a whole number"),
        (f"[Softmax]\n{IMAGE}softmax_algo=acurate", 6, "did you mean 'accurate'"),
        (f"[Convolution]\n{IMAGE}pad=0\nkernel_size=9\nstride=2", 7, "the kernel spans 9"),
        ("[Bypass]\nn=2\nc=3\nh=0\nw=4", 4, "needs h above zero"),
        (f"[Bypass]\nname=a\n{IMAGE}[LRN]\nprevious_layer=a", 7, "run_mode=composed"),
        (TEXT.replace("previous_layer=norm", "previous_layer=nrom"), 21, "did you mean 'norm'"),
        (TEXT.replace("previous_layer=stem", "previous_layer=shares"), 17, "no earlier layer"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_fault_is_named_with_its_file_and_line(text, line, words):
    with pytest.raises(BadInput, match=words) as refusal:
        read(text)
    assert str(refusal.value).startswith(f"{SMALL_NET}, line {line}: ")


def test_a_file_that_is_too_large_is_refused(tmp_path):
    (tmp_path / "net").write_bytes(TEXT.encode() + b"#" * (17 << 20))
    with pytest.raises(BadInput, match="limit of 16 MiB"):
        read_source(str(tmp_path / "net"))


LINES = TEXT.splitlines()


@given(st.dictionaries(st.integers(0, len(LINES) - 1), st.sampled_from(LINES) | st.text()))
def test_a_damaged_file_is_read_or_refused_at_a_line(changes):
    try:
        assert read("\n".join(changes.get(number, line) for number, line in enumerate(LINES)))
    except BadInput as refusal:
        assert refusal.place.line


def shapes(path):
    """Of each layer, or None if the file is refused."""
    try:
        return [
            [list(i.layer.input_shape), list(i.layer.output_shape)]
            for i in read_source(str(path)).items
        ]
    except BadInput:
        return None


def shapes_in_dnnmark(folder):
    return {
        name: [[each["input"], each["output"]] for each in outcome.get("layers", [])] or None
        for name, outcome in json.loads((folder / "expected.json").read_text()).items()
    }


def test_real_files_give_what_dnnmarks_parser_gives(test_data):
    expected = shapes_in_dnnmark(test_data / "dnnmark")
    assert len(expected) >= 13
    assert {name: shapes(test_data / "dnnmark" / name) for name in expected} == expected


def test_edge_cases_differ_from_dnnmark_only_where_it_is_unkind_or_wrong(test_data):
    same = [[2, 3, 8, 8], [2, 3, 8, 8]]
    kinder = ["inline_comment_enum", "semicolon", "lower_section", "composed_no_prev"]
    differences = {name: [same] for name in kinder} | {
        "upper_key": [[[3, 3, 8, 8], [3, 3, 8, 8]]],
        "algo_name": [[[2, 3, 8, 8], [2, 32, 8, 8]]],
        "pool_avg": [[[2, 3, 8, 8], [2, 3, 4, 4]]],
        "dup_name": [same, same],
        "sci_int": [[[1000, 3, 8, 8], [1000, 3, 8, 8]]],
        "trunc": None,
    }
    expected = shapes_in_dnnmark(test_data / "dnnmark-edge")
    expected |= {f"{name}.dnnmark": outcome for name, outcome in differences.items()}
    assert {name: shapes(test_data / "dnnmark-edge" / name) for name in expected} == expected
