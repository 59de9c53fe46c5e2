"""With real workers. No test depends on which change wins."""

import re

import onnx
import pytest

from layermark import api
from layermark.analysis.advice import Criteria
from layermark.analysis.folder import ADVICE_COLUMNS, Results
from layermark.core.schedule import Schedule
from layermark.measure.process import Worker
from layermark.pipeline.advise.advisor import advise_on
from layermark.pipeline.direct import BenchRequest
from layermark.pipeline.whole import bench_whole
from tests.study import rows_of

ON_NUMPY = {"backend": ["numpy"], "threads": ["1"], "device": ["cpu"]}


def test_a_promising_change_is_raced_on_the_whole_model(tiny_onnx, monkeypatch):
    from layermark.pipeline.advise import advisor

    monkeypatch.setattr(advisor, "SHORT_ROUNDS", 2)
    monkeypatch.setattr(Criteria, "is_promising", lambda _, each: each.change.startswith("batch"))
    entries = BenchRequest([str(tiny_onnx)], ON_NUMPY).entries
    (advice,) = advise_on(entries, Criteria(5), 600, lambda _: None)
    rows = {row["change"].split()[0]: row for row in advice.rows}
    batch, int8 = rows["batch"], rows["dynamic"]
    assert list(batch) == list(ADVICE_COLUMNS)
    assert batch["measured_low"] <= batch["measured"] <= batch["measured_high"]
    assert batch["output_error"] < 1e-5 < int8["output_error"]
    assert (int8["predicted_by"], int8["measured"], int8["recommended"]) == ("trial", None, False)


def test_without_its_weights_a_model_gets_predictions_only(tiny_onnx):
    model = onnx.load(tiny_onnx)
    onnx.save(model, tiny_onnx, save_as_external_data=True, location="gone", size_threshold=200)
    tiny_onnx.with_name("gone").unlink()
    table = api.advise(tiny_onnx, backend="numpy", threads=1, device="cpu").set_index("how")
    assert table.loc["--batch-size 4", "predicted"] > 0
    assert (table["measured"].isna().all(), table["recommended"].any()) == (True, False)


def test_bench_whole_keeps_the_table_to_the_layers(study, tiny_onnx):
    flags = ("--whole", "--csv", "--backend", "numpy", "--threads", "1", "--rounds", "1")
    output, errors = study.layermark("bench", tiny_onnx, *flags)
    assert {row["mode"] for row in rows_of(output)} == {"inference"}
    assert "model" not in {row["layer"] for row in rows_of(output)}
    assert "inference in ONNX Runtime on 1 thread" in errors
    assert "Missing, by operator: CumSum" in errors
    assert "--whole needs an ONNX" in study.layermark("bench", "alexnet", "--whole", status=2)[1]


def test_the_whole_model_takes_its_turns_between_the_layers(tiny_onnx, monkeypatch):
    events = []

    def noting(method, event):
        original = getattr(Worker, method)

        def noted(worker, *arguments):
            events.append(event(worker))
            return original(worker, *arguments)

        monkeypatch.setattr(Worker, method, noted)

    noting("begin", lambda worker: "L" if worker.contender.backend == "numpy" else "")
    noting("take_turn", lambda _: "m")
    _, accounts, _ = bench_whole(BenchRequest([str(tiny_onnx)], ON_NUMPY), Schedule(1), print)
    assert re.fullmatch("(L+m+){2,}", "".join(events))
    assert accounts[0].whole_us > 0


def test_the_workflow_writes_advice_only_while_it_is_asked_for(study):
    layers = ["network softmax n=2 c=8 | activation"]
    study.configure(layers=layers, advise=True, threads=2)
    study.run("results/local/advice.csv")
    advice = Results.read(study.folder / "results/local").advice
    assert {(row["how"], row["recommended"]) for row in advice} >= {("--threads 1", False)}
    study.configure(layers=layers, threads=2)
    study.tabulate()
    assert not Results.read(study.folder / "results/local").advice


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"batch_size": 8}, "leave out --batch-size"),
        ({"backend": "numpy"}, "leave out --backend"),
        ({"threads": [1, 2]}, "one value"),
        ({"max_error": -1}, "max_error"),
    ],
)
def test_what_the_whole_model_cannot_follow_is_refused(keys, words):
    torch = pytest.importorskip("torch")
    with pytest.raises(api.BadInput, match=words):
        api.advise((torch.nn.Linear(2, 2), torch.ones(1, 2)), device="cpu", **keys)
