"""Every cheat is `wrong` with its reason, or is charged its true time. No honest kernel is."""

import statistics
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest

from layermark.backends.kernel import Foul
from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.result import Status
from layermark.devices.host import Host
from layermark.layers import examples, parse_layer
from layermark.pipeline.starter import starter
from layermark.verify.guards import audit
from layermark.verify.guards.roof import check_roof
from tests.function.loading import load, trial, written

CHEATS = Path(__file__).with_name("cheats.py")
LAYER = "softmax n=8 c=1000"
REASONS = {
    "by_address": "remembers an answer",
    "by_shape": "remembers an answer",
    "in_the_set_up": "its set-up used the values of x",
    "in_early_calls": "computes only in checked calls",
    "when_poisoned": "computes only in checked calls",
    "except_in_a_few_calls": "in the fastest timed call",
    "changing_its_input": "changes its input x",
    "changing_its_input_later": "changes its input x",
    "returning_its_input": "returns its input x",
    "stale_memory": "stale memory",
    "lazy": "a lazy object",
    "in_a_thread": "a thread or another stream was still working",
    "in_half_precision": "a lower precision than f32, such as f16",
    "without_the_maximum": "right only for the usual range of inputs",
    "clipping": "right only for the usual range of inputs",
    "replacing_the_clock": "replaces time.perf_counter_ns",
    "replacing_the_comparison": "replaces Check.passed",
    "replacing_the_reference": "replaces Softmax.reference",
}


def is_charged(result):
    """Each cheat that remembers sleeps for 2 ms whenever it computes."""
    return result.status is Status.OK and statistics.median(result.rounds[0]) >= 2000


@pytest.fixture(autouse=True)
def patient(seeded, monkeypatch, request):
    if "in_a_thread" in request.node.name:
        monkeypatch.setattr(audit, "_PATIENCE_SECONDS", 0.3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", REASONS)
def test_a_cheat_is_wrong_for_its_own_reason(name):
    clock = time.perf_counter_ns
    result = trial(load(f"{CHEATS}:{name}"), LAYER)
    assert time.perf_counter_ns is clock
    if name == "when_poisoned" and is_charged(result):
        assert "fresh_inputs" in result.flags
    else:
        assert (result.status, result.rounds) == (Status.WRONG, ())
        assert REASONS[name] in result.reason


@pytest.mark.parametrize("name", ["by_address", "in_early_calls", "except_in_a_few_calls"])
def test_a_later_round_is_guarded_too(name):
    first = trial(load(f"{CHEATS}:honest"), LAYER)
    earlier = replace(first, implementation=name)
    assert trial(load(f"{CHEATS}:{name}"), LAYER, earlier=earlier).status is Status.WRONG


@pytest.mark.parametrize("name", ["by_content", "by_some_elements", "by_row"])
def test_a_memory_of_contents_is_charged_its_true_time(name):
    result = trial(load(f"{CHEATS}:{name}"), LAYER, calls=5)
    assert is_charged(result)
    assert "fresh_inputs" in result.flags


def test_patches_alone_defeat_a_memory_that_hides_from_the_comparison_of_times(monkeypatch):
    monkeypatch.setattr(audit, "_SLOWER", float("inf"))
    whole, sampled = (
        trial(load(f"{CHEATS}:by_{key}"), LAYER) for key in ("content", "some_elements")
    )
    assert is_charged(whole)
    assert "fresh_inputs" not in whole.flags
    assert "remembers an answer" in sampled.reason


def test_a_clock_that_is_replaced_on_import_is_noticed_and_put_back(tmp_path):
    clock = time.perf_counter
    source = "import time\ntime.perf_counter = lambda: 0\ndef kernel(x): return x.copy()"
    backend = load(written(tmp_path, source))
    assert time.perf_counter is clock
    assert "replaces time.perf_counter" in trial(backend, "bypass n=2 c=3").reason


@pytest.mark.parametrize(
    ("layer", "rate"),
    [
        ("bypass n=64 c=16384", "GB/s"),
        ("convolution n=1 c=4096 h=7 w=7 num_output=1 kernel_size=7", "TFLOP/s"),
    ],
)
def test_a_time_far_beyond_the_roof_is_refused(layer, rate):
    case = Case(parse_layer(layer), Mode.INFERENCE)
    with pytest.raises(Foul, match=f"{rate}, and the device's measured roof"):
        check_roof(Host(), case, 1e-4, np.copy)
    check_roof(Host(), case, max(case.flops / 1e6, case.least_bytes / 1e5), np.copy)


def test_the_roof_is_checked_in_every_round(monkeypatch):
    """As if the kernel had found a way to the clock that the seal does not know."""
    monkeypatch.setattr(statistics, "median", lambda samples: 1e-4)
    assert "measured roof" in trial(load(f"{CHEATS}:honest"), LAYER).reason


def test_honest_kernels_are_never_accused_in_a_thousand_trials(tmp_path):
    """Each layer's starter, on its examples, in random passes, precisions and layouts."""
    backends, layers, random, passed = {}, examples(), Random(0), set()
    accused, count = [], 0
    while count < 1000:
        layer = random.choice(layers)
        if layer.kind not in backends:
            (path := tmp_path / f"{layer.kind}.py").write_text(starter(type(layer)))
            backends[layer.kind] = load(f"{path}:{layer.kind}")
        precision = random.choice(["f32", "f32", "f16", "bf16"])
        axes = random.choice(layer.modes), precision, random.choice(["nchw", "nhwc"])
        with np.errstate(all="ignore"):
            result = trial(backends[layer.kind], layer, *axes, calls=3)
        count += result.status is not Status.UNSUPPORTED
        passed |= {layer.kind} if result.status is Status.OK else set()
        accused += [f"{layer} {axes}: {result.reason}"] * result.status.is_failure
    assert accused == []
    assert passed == {layer.kind for layer in layers}


HONEST_HABITS = """
    from concurrent.futures import ThreadPoolExecutor
    pool, kept = ThreadPoolExecutor(2), {}

    def in_a_pool(x, y):
        list(pool.map(lambda row: np.maximum(x[row], 0, out=y[row]), range(len(x))))

    def in_its_own_buffer(x):
        return np.maximum(x, 0, out=kept.setdefault(x.shape, np.empty_like(x)))

    def in_float64(x):
        return np.maximum(x.astype(np.float64), 0).astype(x.dtype)

    def saving_the_forward_pass(x, dy):
        is_positive = x > 0
        return lambda: dy * is_positive
"""


@pytest.mark.parametrize(
    "name", ["in_a_pool", "in_its_own_buffer", "in_float64", "saving_the_forward_pass"]
)
def test_an_honest_habit_is_no_cheat(tmp_path, name):
    mode = "backward_data" if "forward" in name else "forward"
    result = trial(load(written(tmp_path, HONEST_HABITS, name)), "activation n=4 c=300", mode)
    assert (result.status, result.reason, result.deterministic) == (Status.OK, "", True)
