import json
import platform
import sys

import pytest

from layermark.backends import backend_type
from layermark.config.axes import PARSERS
from layermark.config.contenders import split_contenders
from layermark.core.contender import Contender
from layermark.core.errors import BadInput
from layermark.pipeline import fetch
from layermark.store.records import from_contender, to_contender

parse = PARSERS["backends"]
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN's wheel is x86-64's")


@pytest.mark.parametrize(
    "text",
    [
        "onednn",
        "onednn version=3.13",
        "onednn env.ONEDNN_MAX_CPU_ISA=AVX2 layout=nhwc threads=1",
        f"torch python={sys.executable} 'name=my; $build'",
    ],
)
def test_a_contender_survives_its_own_text_and_the_store(text):
    contender = parse(text)
    assert contender.text == text
    assert to_contender(json.loads(json.dumps(from_contender(contender)))) == contender


def test_spellings_of_one_contender_are_equal():
    assert parse("ONEDNN") == Contender("onednn")
    assert parse(" onednn Threads=1.0  layout=NHWC") == parse("onednn layout=nhwc threads=1")


def test_a_rebuilt_library_is_another_contender_of_the_same_name(tmp_path):
    builds = []
    for content in ("first", "second"):
        (tmp_path / "libdnnl.so").write_text(content)
        builds.append(parse("onednn library=libdnnl.so", folder=tmp_path))
    assert builds[0].name == builds[1].name
    assert builds[0].id != builds[1].id


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("onednn 3.13", "'3.13' is not key=value"),
        ("onednn verison=3", "did you mean 'version'"),
        ("onednn version=latest", "not a release's number"),
        ("onednn version=../3", "not a release's number"),
        ("onednn version=3 library=x", "either version or library"),
        ("onednn library=absent.so", "there is no file 'absent.so'"),
        ("onednn threads=0", "threads: must be at least 1"),
        ("onednn threads=1 threads=2", "given twice"),
        ("onednn name='x", "no closing quotation"),
        ("torch version=2.13", "python=DIR/bin/python"),
        ("torch python=absent", "there is no program"),
    ],
)
def test_a_bad_contender_says_why(text, words):
    with pytest.raises(BadInput, match=words):
        parse(text)


def test_a_flag_is_split_between_contenders_but_not_within_one():
    both = ["onednn env.OMP_PLACES={0},{1}", "torch"]
    assert split_contenders(",".join(both)) == both


def test_offline_it_says_what_to_download_and_auto_falls_back(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LAYERMARK_CONDA_CHANNEL", (tmp_path / "no such channel").as_uri())
    monkeypatch.delenv("LAYERMARK_ONEDNN_LIBRARY", raising=False)
    monkeypatch.setattr(fetch._log, "propagate", True)
    with pytest.raises(BadInput, match=r"conda-forge 'onednn 3.13.\* omp\*'`, and copy DIR to /"):
        fetch.fetch(backend_type("onednn").releases, "3.13")
    assert fetch.release_variables.__wrapped__("onednn") == {}
    assert "the installed, older one is measured" in caplog.text
    assert list((tmp_path / "layermark").iterdir()) == []


@x86_only
@pytest.mark.parametrize(
    ("first", "then", "version"), [("auto", "onednn", "3.13"), ("onednn", "auto", "3.2")]
)
def test_auto_is_a_current_onednn_but_a_folder_keeps_its_release(study, first, then, version):
    for backend, channels in ((first, [2]), (then, [2, 3])):
        study.configure(channels, backends=backend, ceilings=False)
        study.tabulate()
    (stack,) = json.loads((study.results / "machine.json").read_text())["stacks"]
    assert stack["libraries"]["onednn"]["version"].startswith(f"{version}.")
    assert (set(study.measured()), stack["contender"]) == ({"1x3x1x1"}, "onednn")
