"""How DNNMark's keys for algorithms become options of a run."""

from pathlib import Path

import pytest

from layermark.backends.cudnn._api import ALGORITHMS
from layermark.config.matrix import Entry, expand
from layermark.core.contender import Contender
from layermark.workloads.readers.dnnmark import read_dnnmark

PREFERENCES = "conv_fwd_pref={0} conv_bwd_data_pref={0} conv_bwd_filter_pref={0}"


def options(keys, top=(), entry=()):
    """Of forward, the data gradient and the filter gradient."""
    text = "\n".join(f"[Convolution] n=2 c=3 h=8 w=8 {keys}".split())
    entries = [Entry(read_dnnmark(text, Path("net")), dict(entry))]
    return [
        run.options.algorithm
        + ("" if (limit := run.options.workspace_limit) is None else f"<={limit}")
        for run in expand(entries, dict(top), lambda _: "cudnn")
    ]


@pytest.mark.parametrize(
    ("keys", "asked", "in_dnnmark"),
    [
        ("", "fastest fastest fastest", "dnnmark dnnmark dnnmark"),
        (PREFERENCES.format("fastest"), "fastest fastest fastest", "dnnmark dnnmark dnnmark"),
        (PREFERENCES.format("no_workspace"), "fastest<=0 " * 3, "dnnmark dnnmark dnnmark"),
        ("algo=fft", "fft fastest fft", "fft dnnmark fft"),
        ("algo=Winograd algod=1", "winograd algo_1 winograd", "winograd algo_1 winograd"),
        ("algo=5", "fastest fastest winograd_nonfused", "dnnmark dnnmark winograd_nonfused"),
        ("algod=3", "fastest fft_tiling fastest", "dnnmark dnnmark dnnmark"),
        ("algod=fft_tiling", "fastest fft_tiling fastest", "dnnmark fft_tiling dnnmark"),
        ("algo=auto", "fastest fastest fastest", "dnnmark dnnmark fastest"),
        ("algo= algod=", "fastest fastest fastest", "dnnmark dnnmark dnnmark"),
        (
            "algo=cudnn " + PREFERENCES.format("no_workspace"),
            "heuristic<=0 fastest<=0 heuristic<=0",
            "dnnmark dnnmark heuristic<=0",
        ),
    ],
)
def test_keys_give_what_they_ask_for_or_what_dnnmark_ran(keys, asked, in_dnnmark):
    assert options(keys) == asked.split()
    for where in ("top", "entry"):
        assert options(keys, **{where: {"algorithm": ("dnnmark",)}}) == in_dnnmark.split()


def test_the_numbers_are_those_of_cudnns_enums():
    assert [options(f"algo={n}")[2] for n in range(7)] == list(ALGORITHMS["BWD_FILTER"])
    assert [options(f"algod={n}")[1] for n in range(6)] == list(ALGORITHMS["BWD_DATA"])


def test_a_key_beats_the_matrix_and_the_entry_beats_the_key():
    keys, axes = "algod=fft conv_bwd_data_pref=no_workspace", {"algorithm": ("all",)}
    axes["workspace_limit"] = (9,)
    assert options(keys, top=axes) == ["all<=9", "fft<=0", "all<=9"]
    assert options(keys, entry=axes) == ["all<=9"] * 3


def test_the_shipped_preferences_leave_the_choice_to_the_matrix():
    axes = {"algorithm": ("heuristic",), "workspace_limit": (9,)}
    for word in ("fastest", "specify_workspace_limit"):
        assert options(PREFERENCES.format(word), top=axes) == ["heuristic<=9"] * 3


def test_a_layer_counts_once_in_a_run_that_two_values_of_an_axis_lead_to():
    items = read_dnnmark("[Convolution]\nn=2\nc=3\nh=8\nw=8\nalgo=fft", Path("net"))
    matrix = expand([Entry(items)], {"algorithm": ("fastest", "heuristic")}, lambda _: "cudnn")
    assert list(map(len, matrix.values())) == [1] * 4


def test_other_backends_ignore_cudnns_names_and_say_so(caplog):
    keys = "algo=cudnn algod=winograd_nonfused conv_bwd_data_pref=no_workspace"
    assert options(keys, top={"backends": (Contender("onednn"),)}) == [
        "heuristic",
        "fastest<=0",
        "heuristic",
    ]
    assert caplog.messages == ["warning: net: winograd_nonfused is cuDNN's, so onednn ignores it"]
