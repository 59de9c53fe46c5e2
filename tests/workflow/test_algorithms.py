"""Rows that the config does not spell out: each algorithm, the parts of a whole, and ceilings."""

import shlex

import pytest

from layermark.api import read_results
from layermark.config.ceilings import ceiling_matrix
from tests.cuda.host_double import double_environment
from tests.study import rows_of
from tests.workloads.test_dnnmark import SMALL_NET
from tests.workloads.test_networks import expanded

CONVOLUTION = "convolution n=2 c=16 h=6 w=6 num_output=16 kernel_size=3"


def test_all_is_one_verified_row_for_each_implementation(study, onednn):
    axes = {"backends": "onednn", "layouts": "nhwc", "algorithm": "all"}
    study.configure(layers=[CONVOLUTION], rounds=2, ceilings=False, **axes)
    study.tabulate()
    rows = study.rows()
    names = [row["implementation"] for row in rows]
    assert len(set(names)) == len(names) >= 2
    for row in rows:
        stated = [row[column] for column in ("algorithm", "status", "rounds", "deterministic")]
        assert (stated, row["workspace_bytes"].isdigit()) == (["all", "ok", "2", "true"], True)
    _, *arguments = shlex.split(rows[1]["repro"])
    (again,) = rows_of(study.layermark(*arguments, "--rounds", "1", "--csv")[0])
    assert again["implementation"] == names[1]

    study.tabulate("--config", "workspace_limit=[none,0]")
    assert study.rows()[: len(rows)] == rows
    assert {row["workspace_bytes"] for row in study.rows()[len(rows) :]} == {"0"}


def test_all_on_a_gpu_tells_each_algorithms_outcome(study, tmp_path_factory):
    study.add_variables(**double_environment(tmp_path_factory))
    flags = ("--backend=cudnn", "--algorithm=all", "--rounds=1", "--csv")
    small = "convolution n=1 c=2 h=4 w=4 num_output=2 kernel_size=2 stride=2"
    sources = (small, f"{small} fuse=relu6")
    rows = rows_of(
        study.layermark("bench", *sources, *flags, "--mode=backward_weights,inference")[0]
    )
    columns = ("implementation", "workspace_bytes", "deterministic", "sm_clock_mhz")
    assert [[row[c] for c in columns] for row in rows if row["mode"] == "backward_weights"] == [
        ["algo_1", "1048576", "true", "1400.0"],
        ["algo_0", "0", "false", "1400.0"],
        ["algo_3", "1048576", "true", "1400.0"],
    ]
    assert (rows[-1]["algorithm"], rows[-1]["status"]) == ("all", "unsupported")


def test_a_network_and_a_fused_layer_stand_beside_the_sum_of_their_parts(study):
    layers = [{"file": str(SMALL_NET), "run_mode": "composed"}, f"{CONVOLUTION} fuse=relu"]
    study.configure(layers=layers, modes=["forward", "backward"])
    study.run()
    table = read_results(study.results)
    alone = table[(table["source"] == "small_net") & (table["layer"] != "network")]
    totals = alone.groupby(alone["mode"] != "forward")["median_us"].sum()
    unfused = table["median_us"][-3:-1].sum()
    wholes = table[table["sum_of_parts_us"].notna()]
    assert list(wholes["mode"]) == ["forward", "backward", "forward"]
    assert list(wholes["sum_of_parts_us"]) == pytest.approx([*totals, unfused], rel=1e-5)
    assert "its layers alone" in (study.results / "report.html").read_text()


def test_ceilings_are_measured_apart_from_the_results(study, onednn):
    study.configure([2], backends="onednn")
    study.run()
    assert "onednn on cpu" in (study.results / "report.html").read_text()
    ceilings = rows_of((study.results / "ceilings.csv").read_text())
    assert [(row["name"], row["status"]) for row in ceilings] == [
        ("matrix product", "ok"),
        ("copy", "ok"),
    ]
    assert len(study.rows()) == 1
    study.tabulate("--config", "ceilings=false")
    assert not (study.results / "ceilings.csv").exists()


def test_by_default_a_vendors_library_has_a_ceiling_for_each_precision():
    matrix = expanded("softmax c=2", backend="cudnn,cupy,numpy", precision="tf32,f16")
    ceilings = [
        (r.backend, r.case.layer.kind, r.case.precision) for r in ceiling_matrix(matrix, None)
    ]
    assert ceilings == [
        ("cudnn", "fully_connected", "tf32"),
        ("cudnn", "bypass", "f32"),
        ("cudnn", "fully_connected", "f16"),
    ]
