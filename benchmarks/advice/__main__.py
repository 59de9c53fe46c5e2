"""Checks the goals of `advise` and `bench --whole` on six models from Hugging Face.

    python -m benchmarks.advice                        whatever is not recorded yet
    python -m benchmarks.advice minilm --part advise   one part of one model, again
    python -m benchmarks.advice --report               only the tables

Each part of each model is recorded in its own file as it ends.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.command import LAYERMARK
from benchmarks.markdown import print_goals, print_table
from layermark.analysis.folder import ADVICE_COLUMNS
from layermark.analysis.sheets import read_sheet
from layermark.core.schedule import Schedule
from layermark.pipeline.direct import BenchRequest
from layermark.pipeline.whole import bench_whole
from layermark.report.whole_model import print_account

Record = dict[str, Any]

_PYTORCH = ("resnet50", "vit", "whisper")
_ONNX = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-quantised": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
MODELS = (*_ONNX, *_PYTORCH)
_COVERAGE, _MARGIN, _SECONDS = 0.95, 0.15, 180


class Source(NamedTuple):
    path: str
    dims: dict[str, int]
    inputs: str | None = None


def source_of(name: str, folder: Path) -> Source:
    if name in _PYTORCH:
        return Source(f"{Path(__file__).with_name('models.py')}:{name}", {})
    path = hf_hub_download(*_ONNX[name])
    if name != "piper":
        return Source(path, {"sequence_length": 128})
    phonemes = np.random.default_rng(0).integers(1, 100, (1, 100))
    # Without noise, so that every call speaks for as long.
    scales, file = np.array([0.0, 1.0, 0.0]), folder / "piper.npz"
    np.savez(file, input=phonemes, input_lengths=np.array([100]), scales=scales)
    return Source(path, {}, str(file))


def account_for(source: Source, rounds: int) -> Record:
    flags = {"backend": ["torch"] * (".py:" in source.path)}
    request = BenchRequest([source.path], flags, dims=source.dims, inputs=source.inputs)
    _, accounts, problems = bench_whole(request, Schedule(rounds), lambda _: None)
    if problems:
        sys.exit(problems[0])
    print_account(account := accounts[0], sys.stderr)
    (contender,) = account.layer_rounds
    times = {"whole_us": account.whole_us, "share": account.share_of_whole(contender)}
    shares = {"coverage": account.coverage, "workless": account.workless_share}
    noted = {"page_faults": account.page_faults, "is_busy": account.is_busy, "rounds": rounds}
    return times | shares | noted


def advise_on(source: Source, _: int) -> Record:
    flags = [f"--dim={name}={size}" for name, size in source.dims.items()]
    flags += [f"--inputs={source.inputs}"] * bool(source.inputs)
    started = time.perf_counter()
    command = [*LAYERMARK, "advise", source.path, "--csv", *flags]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = read_sheet(table, "advise", ADVICE_COLUMNS, ["change"])
    return {"seconds": time.perf_counter() - started, "rows": rows}


PARTS: dict[str, Callable[[Source, int], Record]] = {"account": account_for, "advise": advise_on}


def _share(share: float, *ends: float) -> str:
    return f"{share:.0%}" + (" ({:.0%} to {:.0%})".format(*ends) if ends else "")


def report(accounts: dict[str, Record], advice: dict[str, Record]) -> bool:
    """Returns whether every goal is met on every model."""
    sums = {name: each["share"][0] for name, each in accounts.items()}
    print_table(
        ("Model", "Whole model", "Sum of layers", "Share of the profile"),
        (
            (name, f"{a['whole_us'] / 1e3:.1f} ms", _share(*a["share"]), f"{a['coverage']:.1%}")
            for name, a in accounts.items()
        ),
    )
    chosen = [(name, r) for name, each in advice.items() for r in each["rows"] if r["recommended"]]
    print_table(
        ("Model", "Recommended", "Predicted", "Raced", "Output error"),
        (
            (
                name,
                row["change"],
                f"{row['predicted']:.2f} by {row['predicted_by']}",
                "{measured:.2f} ({measured_low:.2f} to {measured_high:.2f})".format(**row),
                f"{row['output_error']:.2%}",
            )
            for name, row in chosen
        ),
    )
    misses = [abs(row["predicted"] / row["measured"] - 1) for _, row in chosen]
    gaps = [abs(sums[name] - 1) for name in _PYTORCH if name in sums]
    least = min((each["coverage"] for each in accounts.values()), default=0)
    longest = max((each["seconds"] for each in advice.values()), default=np.inf)
    gap, miss = max(gaps, default=np.inf), max(misses, default=np.inf)
    done = len(accounts) + len(advice), len(PARTS) * len(MODELS)
    goals = (
        ("Parts measured", "all", "{} of {}".format(*done), done[0] == done[1]),
        ("Least share of a profile", "95%", f"{least:.1%}", least >= _COVERAGE),
        ("Largest gap of a sum on torch", "15%", f"{gap:.0%}", gap <= _MARGIN),
        ("Largest error of a prediction", "15%", f"{miss:.0%}", miss <= _MARGIN),
        ("Longest advise", f"{_SECONDS} s", f"{longest:.0f} s", longest < _SECONDS),
    )
    print_goals(*goals)
    return all(holds for *_, holds in goals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--part", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=Schedule().rounds, help="of bench --whole")
    parser.add_argument("--out", type=Path, default=Path("results/advice-benchmark"))
    parser.add_argument("--report", action="store_true", help="measure nothing")
    asked = parser.parse_args()
    if unknown := set(asked.models) - set(MODELS):
        parser.error(f"there is no model {min(unknown)}")
    asked.out.mkdir(parents=True, exist_ok=True)
    records: dict[str, dict[str, Record]] = {part: {} for part in PARTS}
    for name in MODELS:
        for part, measure in PARTS.items():
            file = asked.out / f"{name}.{part}.json"
            is_due = name in asked.models if asked.models else not file.exists()
            if is_due and asked.part in (None, part) and not asked.report:
                record = measure(source_of(name, asked.out), asked.rounds)
                file.write_text(json.dumps(record, indent=1))
            if file.exists():
                records[part][name] = json.loads(file.read_bytes())
    sys.exit(0 if report(records["account"], records["advise"]) else 1)


if __name__ == "__main__":
    main()
