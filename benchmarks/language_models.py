"""How long a language model takes to size, and how near its layers come to the real model's time.

    python -m benchmarks.language_models [small] [large] [profiler]

It downloads SmolLM2-135M, and `profiler` needs PyTorch and transformers.
"""

import csv
import json
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import psutil

from benchmarks.command import LAYERMARK
from benchmarks.markdown import print_goals
from layermark import api
from layermark.workloads.sources import read_workloads

Goal = tuple[str, str, str, bool]

_SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LLAMA_3_8B = {"model_type": "llama", "vocab_size": 128256, "intermediate_size": 14336}
_LLAMA_3_8B |= {"num_key_value_heads": 8, "max_position_embeddings": 8192, "rms_norm_eps": 1e-5}
_THREADS, _CONTEXT, _STEPS = 2, 2048, 15
_OPERATORS = {"aten::linear": "fully_connected", "aten::scaled_dot_product_attention": "attention"}


def _sized(name: str, source: str, most_seconds: int) -> list[Goal]:
    """With `bench`'s defaults, but for the precision that these models are published in."""
    flags = ("--precision", "bf16", "--threads", str(_THREADS), "--csv")
    with TemporaryFile("w+") as table:
        started, peak = time.perf_counter(), 0
        bench = psutil.Popen([*LAYERMARK, "bench", source, *flags], stdout=table)
        while bench.poll() is None:
            with suppress(psutil.NoSuchProcess):
                processes = (bench, *bench.children(recursive=True))
                peak = max(peak, sum(each.memory_info().rss for each in processes))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
        table.seek(0)
        statuses = Counter(row["status"] for row in csv.DictReader(table))
    verified = f"{statuses['ok']} of {statuses.total()}"
    return [
        (f"{name}: rows verified", "all", verified, set(statuses) == {"ok"}),
        (f"{name}: time", f"under {most_seconds} s", f"{seconds:.0f} s", seconds < most_seconds),
        (f"{name}: memory of all processes", "under 8 GB", f"{peak / 1e9:.1f} GB", peak < 8e9),
    ]


def small() -> list[Goal]:
    return _sized("SmolLM2-135M", f"hf:{_SMALL}", 60)


def large() -> list[Goal]:
    with TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(_LLAMA_3_8B))
        return _sized("Llama 3 8B", folder, 300)


def _profiled(precision: str) -> dict[str, float]:
    """The microseconds of each type of layer in the real model's median decoding step."""
    torch, transformers = import_module("torch"), import_module("transformers")
    torch.set_num_threads(_THREADS)
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    model = transformers.AutoModelForCausalLM.from_pretrained(_SMALL, dtype=dtype)
    tokens = torch.randint(1000, (1, _CONTEXT), generator=torch.Generator().manual_seed(0))
    steps: list[dict[str, float]] = []
    with torch.inference_mode():
        cache = model(tokens[:, :-1], logits_to_keep=1).past_key_values
        for _ in range(_STEPS):
            with torch.profiler.profile() as profile:
                model(tokens[:, -1:], cache=cache)
            cache.crop(-1)
            times = {event.key: event.cpu_time_total for event in profile.key_averages()}
            steps.append({kind: times[operator] for operator, kind in _OPERATORS.items()})
    return {kind: statistics.median(step[kind] for step in steps) for kind in steps[0]}


def _summed(precision: str) -> dict[str, float]:
    axes: dict[str, Any] = {"backend": "torch", "precision": precision, "threads": _THREADS}
    rows = api.bench(f"hf:{_SMALL}", dims={"prompt": 2, "context": _CONTEXT}, rounds=3, **axes)
    (_, decode), times = read_workloads(f"hf:{_SMALL}"), rows.set_index("params")["median_us"]
    return {
        kind: sum(i.count * times[str(i.layer)] for i in decode.items if i.layer.kind == kind)
        for kind in _OPERATORS.values()
    }


def profiler() -> list[Goal]:
    goals = []
    for precision in ("f32", "bf16"):
        ours, theirs = _summed(precision), _profiled(precision)
        error = sum(ours.values()) / sum(theirs.values()) - 1
        each = (f"{k} {ours[k] / 1e3:.1f} against {theirs[k] / 1e3:.1f} ms" for k in ours)
        what = f"A decoding step in {precision}, against PyTorch's profiler"
        goals.append((what, "within 15%", f"{error:+.0%} ({', '.join(each)})", abs(error) <= 0.15))
    return goals


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, profiler)}
    print_goals(*(goal for name in sys.argv[1:] or parts for goal in parts[name]()))
