"""`stored/` has a really measured folder of each format, less its paths. Never edit one."""

import shutil
from pathlib import Path

import pytest

from layermark.analysis.breakdown import breakdowns
from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.api import BadInput, read_results
from layermark.config.keys import load_config
from layermark.config.matrix import expand
from layermark.layers import parse_layer
from layermark.measure.shard import open_store
from layermark.store.cases import FORMAT

FORMAT_1 = Path(__file__).with_name("stored") / "format_1"
FORMAT_2 = FORMAT_1.with_name("format_2")
FORMAT_3 = FORMAT_1.with_name("format_3")


def test_format_1_opens_whole():
    table = read_results(FORMAT_1)
    assert list(table["status"]) == ["ok", "ok", "unsupported", "ok", "wrong"]
    assert list(table["median_us"].notna()) == [True, True, False, True, False]
    assert (table["name"][0], table["flops"][0]) == ("=stem <b>$x^$", 2 * 64 * 54**2 * 64 * 9)


def test_format_2_opens_whole():
    table = read_results(FORMAT_2).set_index("name")
    assert list(table["status"]) == ["ok"] * 13
    assert table["implementation"]["every"].nunique() == 7
    parts = table["median_us"][["conv", "pool"]].sum()
    assert table["sum_of_parts_us"]["net"] == pytest.approx(parts)
    assert [row["name"] for row in Results.read(FORMAT_2).ceilings] == ["matrix product", "copy"]


def test_format_3_opens_whole():
    table = read_results(FORMAT_3)
    assert [len(rounds.split(";")) for rounds in table["round_medians_us"]] == [2] * 4
    assert list(table["relative_error"] > 0) == [True, True, False, False]
    sums = breakdowns(ResultSet.read([FORMAT_3]))
    assert [(each.batch_size, [part.calls for part in each.parts]) for each in sums] == [
        (64, [3, 2]),
        (128, [3, 2]),
    ]


def test_format_4_opens_whole():
    table = read_results(FORMAT_1.with_name("format_4"))
    timed = table[table["status"] == "ok"]
    assert list(zip(timed["layer"], timed["backend"], timed["count"], strict=True)) == [
        ("convolution", "onednn", 1),
        *[("bypass", "onednn", 0)] * 2,
        ("convolution", "onednn", 1),
        ("attention", "onednn", 1),
        ("attention", "torch", 1),
    ]
    shares = [float(each) for cell in timed["min_over_median"] for each in cell.split(";")]
    assert (len(shares), min(shares) > 0, max(shares) <= 1) == (12, True, True)


def test_format_5_opens_whole():
    table = read_results(FORMAT_1.with_name("format_5"))
    assert list(table["status"]) == ["ok"] * 4
    assert set(table["contender"]) == {"onednn", "avx2"}
    assert table.groupby("pairing")["layer"].agg(list).tolist() in (
        [["softmax"] * 2, ["convolution"] * 2],
        [["convolution"] * 2, ["softmax"] * 2],
    )


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_the_samples_are_found_and_give_the_table_again(version):
    folder = FORMAT_1.with_name(f"format_{version}")
    config = load_config([], {}, folder / "config.yaml")
    store = open_store(folder, folder / "state/token", folder / "state/retry_token")
    again = Results.collect(expand(config.entries, config.axes, str), store, config.rounds, {})
    stored = Results.read(folder)
    assert again.stacks == stored.stacks
    for new, old in zip(again.rows, stored.rows, strict=True):
        was, now = old["params"], str(parse_layer(old["params"]))  # attention has named its axes
        old |= {"params": now, "repro": old["repro"].replace(was, now)}
        assert {column: new[column] for column in old} == old


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("machine.json", '"format": 1', '"format": 99', "needs a newer Layermark"),
        ("machine.json", "{", "", "not a readable Layermark record"),
        ("machine.json", '"libraries"', '"libs"', "does not describe the machine"),
        ("results.csv", ",", "|", "line 1: .* no column `case`"),
        ("results.csv", ",hot,", ",", "line 2: has 38 cells, but the header has 39"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(tmp_path, name, old, new, words):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text((FORMAT_1 / name).read_text().replace(old, new))
    with pytest.raises(BadInput, match=f"{name}.*{words}"):
        read_results(tmp_path)
