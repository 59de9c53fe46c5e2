"""Whole models with each change, in this process."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from layermark.analysis.accounting import attributed
from layermark.analysis.advice import output_error
from layermark.backends import backend_type
from layermark.core.case import Options
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.core.result import Status
from layermark.core.schedule import Schedule
from layermark.measure.round import measure_round
from layermark.measure.whole import observation_of, outputs_of
from layermark.pipeline.advise.changes import Situation, onnx_changes, pytorch_changes
from layermark.pipeline.advise.layers import Layers
from layermark.pipeline.direct import BenchRequest, measuring
from layermark.pipeline.whole import ModelRuns
from layermark.runtimes import TorchModel
from layermark.runtimes.recipe import WHOLE_CALL, Recipe
from layermark.store.records import from_run, to_run
from tests.torch_backend.test_cards import pretend, streamed_module  # noqa: F401

CPU = Options("cpu", "hot", 2)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Model:
    """Measured once as it is."""

    def __init__(self, entry, folder, backend=None, options=CPU):
        self.runs = ModelRuns.of(entry, options, 1, folder)
        self.backend = backend or backend_type(self.runs.backend)()
        self.plain = self.runs.run(is_profiled=True)
        assert self.measure(self.plain).reason == ""
        inputs, _, self.profile, idle_share, _ = observation_of(self.plain)
        assert 0 < idle_share < 1
        steps = Layers.on_backend(replace(entry, axes={"backends": (Contender("numpy"),)})).steps
        self.now = Situation(steps, options, 1, inputs)

    def measure(self, run):
        return measure_round(self.backend, to_run(from_run(run)), timed=False)

    def error_of(self, change):
        result = self.measure(run := self.runs.run(change.name, change.recipe))
        assert result.status is Status.OK, f"{change.how}: {result.reason}"
        return output_error(outputs_of(self.plain), outputs_of(run), change.recipe.examples)

    def errors(self, changes):
        return {each.name: self.error_of(each) for each in changes if not each.is_slow}


def test_every_change_of_a_pytorch_model_runs_and_moves_the_outputs_as_it_should(net, tmp_path):
    model = Model(net(), tmp_path)
    changes = {each.name: each for each in pytorch_changes(model.now)}
    errors = model.errors(changes.values())
    assert {name for name, error in errors.items() if error > 1e-4} == {"bf16", "autocast to bf16"}
    assert (len(errors), max(errors.values()) < 0.02) == (6, True)
    assert (
        changes["bf16"].how == "model = model.to(torch.bfloat16); input = input.to(torch.bfloat16)"
    )
    folding, *_ = changes.values()
    assert 1e-4 < model.error_of(folding + changes["bf16"] + changes["channels_last"]) < 0.02


def test_training_keeps_f32_weights_and_counts_backward_passes_towards_their_layers(net, tmp_path):
    model = Model(entry := net("learning"), tmp_path)
    errors = model.errors(pytorch_changes(model.now))
    assert "bf16" not in errors
    assert errors["channels_last"] < 1e-4 < errors["autocast to bf16"] < 0.02  # without dropout
    times, missing = attributed(model.profile, entry.items, lambda _: 1)
    assert all(times)
    assert "torch::autograd::AccumulateGrad" in missing  # so there was a backward pass
    assert not [name for name in missing if "Convolution" in name or "Addmm" in name]


def test_objects_are_exported_and_their_profile_still_names_the_modules(torch, tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.GELU()).eval()
    (entry,) = BenchRequest([TorchModel(objects=(module, torch.ones(2, 8)))], {}).entries
    model = Model(entry, tmp_path)
    assert all(attributed(model.profile, entry.items, lambda _: 1).layers_us)
    assert 0 < model.error_of(next(pytorch_changes(model.now))) < 0.02


def test_a_change_that_fails_is_a_row_with_the_reason(net, tmp_path):
    model = Model(net(), tmp_path)
    result = model.measure(model.runs.run("half", Recipe(("model = model.half()",))))
    assert result.status is Status.UNSUPPORTED
    assert result.reason.startswith("RuntimeError: Input type")


CHURNING = """
import torch


class Churning(torch.nn.Module):
    def forward(self, x):
        return x.relu()


def build():
    return Churning().eval(), torch.ones(1, 10 << 20)  # too large for glibc's heap
"""


def test_a_model_that_takes_fresh_pages_in_each_call_is_offered_a_remedy_that_works(
    torch, tmp_path
):
    (file := tmp_path / "churning.py").write_text(CHURNING)
    (entry,) = BenchRequest([f"{file}:build"], {}).entries
    model = ModelRuns.of(entry, Options("cpu", "hot", 1), 1, tmp_path)
    changes = pytorch_changes(Situation([], model.options, 1e9, churns_memory=True))
    recipe = next(each.recipe for each in changes if "malloc" in each.name)
    runs = model.run(is_profiled=True), model.run("kept", recipe, is_profiled=True)
    with measuring(model.matrix(runs), {}) as measurement:  # malloc's setting must stay in there
        measurement.take(Schedule(1), print)
    before, after = (observation_of(run).page_faults for run in runs)
    assert before > 10 * (after + 1)


def test_a_model_that_does_not_fit_is_out_of_memory(net, tmp_path):
    model = Model(net(), tmp_path)
    result = model.measure(model.runs.run("huge", Recipe(("torch.empty(1 << 55)",))))
    assert result.status is Status.OUT_OF_MEMORY


def test_an_exported_program_makes_its_own_tensors_on_the_device_that_it_runs_on(torch):
    from layermark.runtimes.pytorch import load

    class Positions(torch.nn.Module):
        def forward(self, x):
            return x + torch.arange(4, device=x.device)

    program = torch.export.export(Positions(), (torch.ones(4),))
    module = load(TorchModel(objects=program), "meta").module
    assert module(torch.ones(4, device="meta")).is_meta


def test_a_larger_batch_is_timed_for_each_example(net, tmp_path, monkeypatch):
    model, ticks = Model(net(), tmp_path), iter(range(0, 1 << 40, 8000))
    monkeypatch.setattr("time.perf_counter_ns", lambda: next(ticks))
    runs = (model.runs.run(str(count), Recipe(examples=count)) for count in (1, 4))
    assert [model.measure(run).rounds for run in runs] == [((8,),), ((2,),)]


def test_on_a_card_a_sample_waits_for_the_device(net, tmp_path, pretend, torch, monkeypatch):  # noqa: F811
    now = [0]
    monkeypatch.setattr("time.perf_counter_ns", lambda: now[0])
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    own = {
        "synchronize": lambda *_: now.insert(0, now[0] + 70_000),
        "is_tf32_supported": lambda: True,
    }
    card = pretend("gpu", **streamed_module("gpu"), **own)
    runs = ModelRuns.of(net(), Options("gpu", "hot"), 1, tmp_path)
    assert measure_round(card, runs.run(), timed=False).rounds == ((70,),)
    assert not torch.backends.cudnn.benchmark  # the baseline has PyTorch's defaults


def test_a_card_has_changes_of_its_own(net, tmp_path, torch, monkeypatch):
    model, precision = Model(net(), tmp_path), torch.get_float32_matmul_precision()
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    on_card = replace(model.now, options=Options("gpu", "hot"), has_tf32=True)
    changes = {each.name: each for each in pytorch_changes(on_card)}
    assert "torch.autocast('cuda', torch.float16" in changes["autocast to f16"].how
    own = ("f16", "tf32", "search for convolution algorithms")
    try:
        assert max(model.errors(changes[name] for name in own).values()) < 0.01
        assert torch.get_float32_matmul_precision() == "high"
    finally:
        torch.set_float32_matmul_precision(precision)
    assert torch.backends.cudnn.benchmark


def test_a_cards_profile_has_the_times_of_its_kernels(torch):
    from layermark.backends.torch.model import profile_of

    def event(name, children=(), device="CPU", sequence_nr=-1):
        times = {"cpu_time_total": 1, "device_time_total": 50, "time_range": range(1)}
        links = {"cpu_parent": None, "cpu_children": children, "sequence_nr": sequence_nr}
        return SimpleNamespace(
            name=name, device_type=SimpleNamespace(name=device), **times, **links
        )

    forward = event("module:fc", [event("aten::linear", [event("aten::addmm", sequence_nr=7)])])
    backward = event("autograd::engine::evaluate_function: AddmmBackward0", sequence_nr=7)
    events = [forward, event("void cutlass::Kernel", device="CUDA"), backward]
    assert profile_of(events, on_card=True) == {("aten::linear", (("fc", "aten::linear"),)): 100}


def test_every_change_of_an_onnx_model_runs_and_leaves_its_folder_alone(tiny_onnx, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (entry,) = BenchRequest([str(tiny_onnx)], {}).entries
    model, files = Model(entry, scratch), set(tmp_path.iterdir())
    errors = model.errors(onnx_changes(model.now))
    assert 1e-4 < errors.pop("dynamic int8") < 0.05
    assert (len(errors) >= 2, max(errors.values()) < 1e-2) == (True, True)
    f16 = next(onnx_changes(replace(model.now, options=Options("gpu", "hot"))))
    assert 1e-5 < model.error_of(f16) < 1e-2
    assert set(tmp_path.iterdir()) == files
    times, missing = attributed(model.profile, entry.items, lambda _: 1)
    assert (all(times), list(missing)) == (True, ["CumSum"])
    fused = [{name for name, _ in each.nodes} for each in model.profile]
    assert {"first", "bias", "relu"} in fused


def test_onnx_runtime_without_a_gpu_provider_says_so():
    with pytest.raises(Unavailable, match="onnxruntime-gpu"):
        backend_type("onnxruntime").on("gpu", 0)


def test_a_traced_card_counts_its_kernels_and_not_their_launches():
    from layermark.backends.onnxruntime.model import profiles_of

    node = {"cat": "Node", "name": "c_kernel_time", "dur": 5, "args": {"op_name": "Conv"}}
    kernel = {"cat": "Kernel", "name": "implicit_gemm", "dur": 40}
    call = [node, kernel, kernel, {"cat": "Session", "name": "model_run", "dur": 99}]
    assert profiles_of(call * 2, {}) == [{("Conv", ()): 80, WHOLE_CALL: 99}] * 2


def test_the_output_error_is_relative_and_unbounded_where_it_has_no_meaning():
    old = np.array([[3.0, 4.0, -np.inf]])
    assert output_error([old, old], [old, np.array([[3.0, 4.5, -np.inf]])]) == pytest.approx(0.1)
    assert output_error([old], [np.concatenate([old, 2 * old])], examples=2) == 0
    for new in ([old[:, :2]], [old * np.nan], []):
        assert output_error([old], new) == np.inf
