import json
import re

from layermark.layers import KINDS
from tests.study import rows_of
from tests.workflow.same_rows import local_rows
from tests.workloads.test_onnx import ATTENTION, CNN

QUICK = ("--backend", "numpy", "--rounds", "1")


def test_bench_ranks_a_models_layers(study):
    (study.folder / "net.onnx").write_bytes(CNN)
    output, errors = study.layermark("bench", "net.onnx", *QUICK, "--mode", "forward")
    ranking = output.partition("Where the time goes in net, forward")[2]
    shares = [float(share) for share in re.findall(r"(?m)^\S+ +1 +\S+ \S+ +(\S+)%", ranking)]
    assert (len(shares), round(sum(shares))) == (6, 100)
    assert shares == sorted(shares, reverse=True)
    assert "Incomplete" not in output, "the two nodes that were skipped do no work"
    assert "net.onnx: read 6 layers" in errors


def test_inspect_lists_what_was_skipped(study):
    (study.folder / "net.onnx").write_bytes(ATTENTION)
    output, _ = study.layermark("inspect", "net.onnx", "--dim", "Tokens=7", "--json")
    assert json.loads(output)["layers"][3]["output"] == [1, 2, 7, 7]
    assert sum(each["count"] for each in json.loads(output)["skipped"]) == 5
    assert "NAME=SIZE" in study.layermark("inspect", "net.onnx", "--dim", "7", status=2)[1]


def test_a_case_too_large_for_memory_is_a_row(study):
    line = "MIOpenDriver conv -n 60000 -c 64 -H 500 -W 500 -F 1"
    (row,) = rows_of(study.layermark("bench", line, *QUICK, "--csv")[0])
    assert (row["status"], row["median_us"]) == ("out_of_memory", "")


def test_export_prints_the_file_and_tells_the_losses_apart(study):
    output, errors = study.layermark("export", "vgg16", "--to", "dnnmark", "--batch-size", "4")
    assert (output.count("[Convolution]"), output.count("\nn=4\n")) == (13, 38)
    assert "warning: conv1_1 +15: dnnmark cannot express bias=true" in errors
    output, errors = study.layermark("export", "dropout c=9", "--to", "miopen", status=2)
    assert (output, "no dropout" in errors) == ("", True)


def test_the_smoke_config_runs_every_layer(onednn, tmp_path_factory):
    outcomes = {(r["layer"], r["backend"], r["status"]) for r in local_rows(tmp_path_factory)}
    assert {(kind, backend) for kind, backend, _ in outcomes} == {(k, "onednn") for k in KINDS}
    assert {status for *_, status in outcomes} == {"ok", "unsupported"}
    timed = {kind for kind, _, status in outcomes if status == "ok"}
    assert timed == set(KINDS) - {"cross_entropy"}
