"""The target `figures`."""

import shutil

import pytest
import yaml

from layermark.analysis.folder import Results
from layermark.config.yaml_nodes import Node
from layermark.core.errors import BadInput
from layermark.report.paper import read_orders
from tests.analysis.test_comparison import PUBLISHED
from tests.study import CHECKOUT, rows_of

NEW = "xeon-onednn-3.13"


@pytest.fixture
def orders(monkeypatch, tmp_path):
    for folder in PUBLISHED:
        shutil.copytree(folder, tmp_path / "results/published" / folder.name)
    monkeypatch.chdir(tmp_path)
    return lambda text: read_orders(Node.parse(f"figures:\n{text}", "c.yaml").mapping()["figures"])


def test_the_shipped_figures_need_no_source_or_library_and_forceall_measures_nothing(study):
    shutil.copytree(CHECKOUT / "results/published", study.folder / "results/published")
    figures = yaml.safe_load((CHECKOUT / "config/config.yaml").read_text())["figures"]
    study.configure(
        label=f"published/{NEW}", backends="cudnn", layers=["gone.onnx"], figures=figures
    )

    def published():
        return {p: p.read_bytes() for p in (study.folder / "results").rglob("*") if p.is_file()}

    before = published()
    study.run("figures", "--forceall")
    assert (study.events(), published()) == ([], before)
    for figure in figures:
        assert (study.folder / f"figures/{figure['name']}.tex").stat().st_size
    plotted = rows_of((study.folder / "figures/alexnet_time.csv").read_text())
    rows = Results.read(CHECKOUT / "results/published" / NEW).rows
    for bar in plotted:
        own = [row for row in rows if row["n"] == int(bar["batch_size"]) and row["count"]]
        # Both networks run every layer but the ReLUs, and `count` is for both.
        total = sum(r["median_us"] * r["count"] / len(r["source"].split(";")) for r in own)
        assert float(bar["total_us"]) == pytest.approx(total, 1e-5)
    assert [bar["batch_size"] for bar in plotted] == ["1", "4", "16"]


def test_a_fault_ends_the_run_before_anything_is_written(study):
    shutil.copytree(CHECKOUT / "results/published", study.folder / "results/published")
    study.configure(figures=["times", "rooflin"])
    assert "did you mean 'roofline'" in study.run("figures", status=2)
    assert not (study.folder / "figures").exists()


def test_only_and_over_choose_what_is_shown(orders):
    only = "{workload: alexnet_no_relu, batch_size: 4, mode: backward, name: [fc6, relu1]}"
    usual, inverse = (
        orders(f"- {{type: speedup_by_machine, only: {only}, over: {over}}}")[0].report_item.numbers
        for over in ("xeon-onednn-3.2", NEW)
    )
    shown = [(row["label"], row["mode"], row["n"]) for row in usual]
    assert shown == [("fc6", "backward_data", 4), ("fc6", "backward_weights", 4)]
    assert usual[0]["speedup"] == pytest.approx(1 / inverse[0]["speedup"], 1e-5)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{name: a}", "needs a `type`"),
        ("{type: times, colour: red}", "has no key 'colour'"),
        ("{type: times, name: ../up}", "names files for LaTeX"),
        ("{type: times, width: 300}", "inches from 2.5 to 20"),
        ("{type: times, results: xeon-onednn-3.12}", "did you mean 'xeon-onednn-3"),
        ("{type: times, only: {name: [conv1, conv9]}}", "no row has the name 'conv9'"),
        ("{type: times, only: {batch: 1}}", "did you mean 'batch_size'"),
        ("{type: speedups, over: cudnn}", "have no 'cudnn'"),
        ("{type: speedup_by_machine, over: alexnet}", "have no 'alexnet'"),
        ("{type: times, over: f32}", "takes no `over`"),
        ("{type: plot, x: num_output}", "needs `x` and `y`"),
        ("{type: plot, x: num_outputs, y: tflops}", "did you mean 'num_output'"),
        ("{type: plot, x: n, y: mode}", "mode is not a number"),
        ("{type: plot, x: pad, y: tflops, log: x}", "not above zero"),
        ("{type: plot, x: n, y: tflops, series: name}", "choose some with `only`"),
        ("{type: roofline, x: n}", "is for the type plot"),
        ("{type: times, x_label: a}", "a table has no axes"),
        ("{type: times, rename: {cudnn: a}}", "the figure has no 'cudnn'"),
        ("{type: times, rename: {alexnet: alexnet_no_relu}}", "the name of two things"),
        ("{type: stalls}", "has nothing to show as stalls"),
        ("{type: times, name: HEADROOM}", "is there twice"),
    ],
)
def test_a_fault_has_its_line(orders, entry, words):
    with pytest.raises(BadInput, match=f"c.yaml, line 3: .*{words}"):
        orders(f"- headroom\n- {entry}")
