"""The commands, each in a process of its own."""

import json
import re
import shlex

import pytest
import yaml

from layermark.cli import doctor
from layermark.core.errors import Unavailable
from layermark.devices.gpu_platforms import CUDA, ROCM
from layermark.layers import KINDS
from tests.study import CHECKOUT, rows_of

SMALL_NET = CHECKOUT / "tests/workloads/small_net.dnnmark"
QUICK = ("--backend", "numpy", "--rounds", "1")

# Users' scripts read these. Columns may be added, and none may go.
PROMISED_COLUMNS = """
    case name count layer params mode backend precision layout n c d h w
    threads cache algorithm workspace_limit device
    status reason flags median_us min_us ci_low_us ci_high_us rounds samples
    flops bytes tflops gb_per_s implementation workspace_bytes error_ratio repro
    source device_name measured_at
"""


def test_inspect_lists_layers_in_source_order(study):
    output, _ = study.layermark("inspect", SMALL_NET, "bypass n=2 c=3 name=[red]x", "--json")
    layers = json.loads(output)["layers"]
    assert len(layers) == 10
    assert {key: layers[0][key] for key in ("name", "type", "input", "output", "flops")} == {
        "name": "stem",
        "type": "convolution",
        "input": [4, 3, 12, 10],
        "output": [4, 32, 12, 10],
        "flops": 2 * (4 * 32 * 12 * 10) * (3 * 5 * 5),
    }
    output, _ = study.layermark("inspect", "bypass n=2 c=3 name=[red]x")
    assert output.splitlines()[-1].split() == ["[red]x", "bypass", "2x3x1x1", "2x3x1x1", "0", "48"]


def test_bench_measures_a_dnnmark_file_on_the_default_backend(study, onednn):
    output, progress = study.layermark("bench", SMALL_NET, "--csv", "--rounds=1", "--device=cpu")
    rows = rows_of(output)
    assert set(rows[0]) >= set(PROMISED_COLUMNS.split())
    assert {(row["backend"], row["status"]) for row in rows} == {("onednn", "ok")}
    assert (len({row["layer"] for row in rows} - {"network"}), len(rows)) == (9, 21)
    assert "round 1/1" in progress


def test_a_repro_command_measures_that_row_and_no_other(study):
    layer = "convolution n=1 c=2 h=5 w=6 num_output=3 kernel_size_h=3 kernel_size_w=2 pad_w=1"
    axes = ("--batch-size", "2,3", "--precision", "f16", "--layout", "nhwc", "--threads", "1")
    rows = rows_of(study.layermark("bench", layer, *QUICK, *axes, "--csv")[0])
    assert [row["n"] for row in rows] == ["2"] * 3 + ["3"] * 3
    _, *arguments = shlex.split(rows[-1]["repro"])
    (again,) = rows_of(study.layermark(*arguments, "--rounds", "1", "--csv")[0])
    assert (again["case"], again["repro"]) == (rows[-1]["case"], rows[-1]["repro"])


def test_bench_shows_a_wrong_result_without_a_time_and_fails(study):
    study.plant({"3": "wrong"})
    layers = ("bypass c=2 name=good", "bypass c=3 name=bad")
    output, _ = study.layermark("bench", *layers, *QUICK, "--mode", "forward", status=1)
    good, bad = (line.split() for line in output.split("\n\n")[1].splitlines()[-2:])
    assert float(good[1]) > 0
    assert bad[:2] == ["bad", "wrong"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["inspect", "absent.dnnmark"], "there is no file 'absent.dnnmark'"),
        (["inspect", "config"], "config: cannot be read"),
        (["bench", "softmax c=3", "--mode", "fwd"], "--mode: modes: unknown value 'fwd'"),
        (["bench", "softmax c=3", "--rounds", "0"], "rounds: must be at least 1"),
        (["bench", "softmax c=3", *QUICK, "--mode", "backward_weights"], "nothing to measure"),
    ],
    ids=str,
)
def test_bad_input_is_one_line_and_status_2(study, arguments, words):
    output, errors = study.layermark(*arguments, status=2)
    assert (output, len(errors.splitlines())) == ("", 1)
    assert words in errors


def test_init_writes_a_config_and_never_replaces_one(study):
    study.layermark("init", "new")
    path = study.folder / "new/config/config.yaml"
    shipped = yaml.safe_load((CHECKOUT / "config/config.yaml").read_text())
    del shipped["figures"]  # of results that only a clone has
    assert yaml.safe_load(path.read_text()) == shipped
    settings = "\n".join(line for line in path.read_text().splitlines() if "# - {" not in line)
    assert re.findall(r"[\w/]+\.(?:md|yaml|py)\b", settings) == []  # it cites no other file
    schema = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert (path.parent / schema).read_bytes() == (CHECKOUT / "config" / schema).read_bytes()
    path.write_text("mine")
    study.layermark("init", "new", status=2)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("card", [None, "cudnn", "miopen"])
def test_doctor_advises_on_a_vendors_libraries_only_where_it_has_a_card(card, monkeypatch, capsys):
    advice = {"cudnn": CUDA.advice, "miopen": ROCM.advice}

    def probe(contender, kind, variables=None):
        if kind == "gpu":
            raise Unavailable(f"no CuPy. {advice.get(contender.name, '. '.join(advice.values()))}")
        return {"device": {"name": "a CPU"}, "libraries": {}}

    monkeypatch.setattr(doctor, "probe", probe)
    monkeypatch.setattr(doctor, "gpu_backend", lambda: card)
    doctor.doctor()
    output = capsys.readouterr().out
    assert [name for name, text in advice.items() if text in output] == [card] * bool(card)
    assert output.rindex("ready on") < output.index("unavailable")
    assert ("No GPU is listed" in output) == (not card)


WITH_ONE_EXAMPLE_OF_EACH_LAYER = """
from layermark.cli._main import main
from layermark.pipeline import conformance

few = {layer.kind: layer for layer in reversed(conformance.examples())}
conformance.examples = few.values
conformance.combinations = lambda *_: [(conformance.Precision.F32, conformance.Layout.NHWC)]
main()
"""


def test_doctor_says_what_does_not_work_survives_a_crash_and_saves_its_findings(study):
    study.add_variables(LAYERMARK_ONEDNN_LIBRARY="absent.so", CUDA_VISIBLE_DEVICES="")
    (study.folder / "torch.py").write_text("raise ImportError")
    study.add_variables(PYTHONPATH=study.folder, LAYERMARK_LIBXSMM_LIBRARY="absent.so")
    study.command[1:] = ["-c", WITH_ONE_EXAMPLE_OF_EACH_LAYER]
    study.plant({"1000": "crashed"})
    output, _ = study.layermark("doctor", "--full", status=1)
    assert output.startswith("numpy: ready on")
    assert "onednn: unavailable. absent.so" in output
    rows = rows_of((study.folder / "results/doctor/conformance.csv").read_text())
    assert {row["layer"] for row in rows if row["status"] == "ok"} == {*KINDS, "network"}
    failed = {(r["params"], r["status"]) for r in rows if r["status"] not in ("ok", "unsupported")}
    assert failed == {("softmax n=3 c=1000 h=1 w=1", "crashed")}
