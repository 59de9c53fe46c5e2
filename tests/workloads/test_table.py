import re

import pytest
from hypothesis import given, settings

from layermark.core.errors import BadInput
from tests.workloads.reading import assert_read_or_refused, damaged, expected, stated

TABLE = """\
type,name,n,c,h,w,num_output,kernel_size,bias,alpha,count,mode,precision
convolution,stem,8,3,32,32,1024,3,true,,2,forward,f16
lrn,norm,8,64,32,32,,,,0.125,,,
fully_connected,head,,2048,,,10,,,,,backward,
"""
SEMICOLONS = TABLE.replace(",", ";")


def test_a_row_is_a_layer_with_what_it_states(read):
    stem, norm, head = read(TABLE).items
    assert (stem.name, stem.count, norm.count) == ("stem", 2, 1)
    assert (stem.states_batch, head.states_batch) == (True, False)
    convolution = "convolution n=8 c=3 h=32 w=32 num_output=1024 kernel_size=3 bias=true"
    assert list(map(stated, (stem, norm, head))) == [
        expected(convolution, "forward", "f16"),
        expected("lrn n=8 c=64 h=32 w=32 alpha=0.125"),
        expected("fully_connected n=1 c=2048 num_output=10", "backward_data backward_weights"),
    ]


def test_pad_is_a_column_and_a_type(read):
    (item,) = read("type,c,h,w,pad\npad,2,3,4,1").items
    assert item.layer.output_shape == (1, 2, 5, 6)


def each_row(change):
    return "".join(f"{change(at, row)}\n" for at, row in enumerate(TABLE.splitlines()))


SAVINGS = {
    "from Excel": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "from an old Mac": TABLE.replace("\n", "\r"),
    "tabs": TABLE.replace(",", "\t"),
    "in Germany": "sep=;\n" + SEMICOLONS.replace("0.125", "0,125").replace("1024", "1.024"),
    "with thousands": TABLE.replace("2048", '"2,048"').replace("1024", "1\N{NO-BREAK SPACE}024"),
    "with a title": f"My network, v2\n,,,\n\n{TABLE}".replace("\nlrn", "\n,,,,\n \n# off\nlrn"),
    "as headings": TABLE.replace("num_output", "Num Output").replace("type", "TYPE"),
    "as values": TABLE.replace("true", "TRUE").replace("lrn", "LRN").replace("f16", "FP16"),
    "spaced": TABLE.replace(",", " , "),
    "quoted": each_row(lambda _, row: '"' + row.replace(",", '","') + '"'),
    "dashes": each_row(lambda _, row: ",".join(cell or "-" for cell in row.split(","))),
    "short rows": each_row(lambda _, row: row.rstrip(",")),
    "empty columns": each_row(lambda _, row: f",,{row},,"),
    "from pandas": each_row(lambda at, row: f"{at or ''}," + re.sub(r"(,\d+)(?=,)", r"\1.0", row)),
    "remarks": each_row(lambda at, row: row + (',"a, b",1' if at else ",Notes,#paper")),
    "numbered": each_row(lambda at, row: f"#{at or ' id'},{row}"),
    "a row turned off": f"{TABLE}#softmax,softmax,8,10\n",
    "quoting a command": each_row(
        lambda at, row: row + (",MIOpenDriver conv -n 1" if at else ",Remarks")
    ),
    "two tables": TABLE.partition("fully")[0]
    + "name,type,num_output,c,mode\nhead,fully_connected,10,2048,backward",
    "joined": TABLE.replace("\nlrn", f"\n{TABLE.splitlines()[0]}\nlrn"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_table_as_people_save_it_gives_the_same_layers(read, saving):
    assert read(SAVINGS[saving]).items == read(TABLE).items


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (TABLE.replace("kernel_size", "kernel"), 1, "did you mean 'kernel_size'"),
        (TABLE.replace("alpha", "H"), 1, "given twice"),
        (TABLE.replace("lrn,", ","), 3, "has no type"),
        (TABLE.replace("32,,,,0.125", "32,5,,,0.125"), 3, "lrn has no key 'num_output'"),
        (TABLE.replace("0.125", "0,125"), 3, "more cells"),
        (TABLE.replace("alpha", ""), 3, "has no heading"),
        (TABLE.replace("0.125,,", "0.125,,backward_weights"), 3, "no backward_weights pass"),
        (SEMICOLONS.replace("2048", "2,000"), 4, "could be 2 or 2000"),
        (TABLE.replace("norm", '"norm'), 3, "quote"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_a_fault_is_named_with_its_line(read, text, line, words):
    with pytest.raises(BadInput, match=words) as refusal:
        read(text)
    assert refusal.value.place.line == line


@settings(max_examples=150)
@given(damaged(TABLE) | damaged(SEMICOLONS))
def test_a_damaged_table_is_read_or_refused(read, text):
    assert_read_or_refused(read, text)


def test_a_markdown_table_is_a_table(read):
    (item,) = read("Layers\n\n| Type | n | c |\n| :-- | --: | --- |\n| softmax | 2 | 10 |\n").items
    assert (item.layer.kind, item.layer.n, item.layer.c) == ("softmax", 2, 10)


def test_a_table_may_stand_in_a_block_of_code(read):
    assert [item.layer.c for item in read("```csv\ntype,c\nsoftmax,10\n```\n").items] == [10]
