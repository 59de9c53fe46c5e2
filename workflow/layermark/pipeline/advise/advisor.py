"""`layermark advise`: predict what each change would gain, and race the best on the whole model."""

import time
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

from layermark.analysis.accounting import attributed
from layermark.analysis.advice import Advice, Criteria, Finding, output_error, parse_max_error
from layermark.analysis.paired import EACH_SHORT_LOOK, LEAST_ROUNDS, SHORT_ROUNDS
from layermark.analysis.speedup import Speedup, parse_tolerance
from layermark.analysis.table import Row, paired_rounds
from layermark.analysis.trust import is_busy
from layermark.config.matrix import Entry
from layermark.core.case import Run
from layermark.core.errors import BadInput
from layermark.core.schedule import Schedule
from layermark.core.values import parse_key
from layermark.measure.whole import observation_of, outputs_of
from layermark.pipeline.advise import changes
from layermark.pipeline.advise.changes import Change, Situation
from layermark.pipeline.advise.layers import Layers
from layermark.pipeline.advise.prediction import Predictor, Times
from layermark.pipeline.advise.runners import Runners
from layermark.pipeline.direct import measuring
from layermark.pipeline.race import parse_max_time
from layermark.pipeline.whole import ModelRuns, scratch_folder
from layermark.report.numbers import format_time
from layermark.runtimes.recipe import ModelInput
from layermark.workloads.source_layer import SourceLayer

MAX_TIME = 160.0  # seconds, which leaves some of three minutes for reading the model
_PREDICTING_SHARE = 0.25  # of the time that is left, at most, for timing layers
_TRYING_SHARE = 0.6  # likewise for a trial, which gives nothing if it is cut short
_MOST_RIVALS = 3
_COMPILING_SECONDS = 100  # at least, for one compilation and a race that loads it again and again
_NO_TIME = "there was no time left to {} it; allow more with --max-time"
_ONLY_PREDICTED = "{}, so it is only predicted"


def limits_of(tolerance: str, max_error: str, max_time: str) -> tuple[Criteria, float]:
    error = parse_key("max_error", max_error.removesuffix("%"), parse_max_error)
    seconds = parse_key("max_time", max_time, parse_max_time)
    return Criteria(parse_tolerance(tolerance), error), seconds


def advise_on(
    entries: Sequence[Entry], criteria: Criteria, max_time: float, tell: Callable[[str], None]
) -> list[Advice]:
    """An entry's axes may name one backend, device, count of threads and batch size."""
    return [_advice(entry, criteria, max_time / len(entries), tell) for entry in entries]


def _advice(
    entry: Entry, criteria: Criteria, max_time: float, tell: Callable[[str], None]
) -> Advice:
    with scratch_folder() as folder:
        advisor = _Advisor(entry, criteria, time.monotonic() + max_time, tell)
        baseline = advisor.on_the_model(folder) or advisor.on_layers_alone()
    findings = list(advisor.findings.values())
    return Advice(entry.workload, baseline, findings, criteria, advisor.remarks)


@dataclass
class _Advisor:
    entry: Entry
    criteria: Criteria
    deadline: float
    tell: Callable[[str], None]
    findings: dict[Change, Finding] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    @property
    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def on_the_model(self, folder: Path) -> str | None:
        """Returns a sentence on the model as it is, or None if it does not run."""
        if not self.entry.model:
            return None
        self._layers = layers = Layers.in_runtime(self.entry)
        self._model = model = ModelRuns.of(self.entry, layers.options, layers.batch, folder)
        self._reference, started = model.run(is_profiled=True), time.monotonic()
        self.tell("Timing and profiling the model as it is")
        row = self._one_round([self._reference], 1).get(self._reference)
        self._round_seconds = time.monotonic() - started
        if not row:
            raise BadInput("the time ran out before the model had run once; raise --max-time")
        if not (whole_us := row["median_us"]):
            self.remarks.append(f"The whole model did not run: {row['reason']}")
            return None
        seen = observation_of(self._reference)
        inputs, has_tf32, profile, idle_share, _ = seen
        steps = layers.with_tf32_convolutions() if has_tf32 else layers.steps
        now = Situation(
            steps, layers.options, whole_us, inputs, has_tf32, seen.churns_memory(whole_us)
        )
        sizes = [step.cases[0].least_bytes for step in steps]
        steps_us, missing = attributed(profile, self.entry.items, sizes.__getitem__)
        # Both overstate it: one by the profiler's own work, the other if the machine has sped up.
        operators_us = sum(profile.values()) or 1
        idle_us = max(0, min(idle_share * whole_us, whole_us - operators_us))
        scale = (whole_us - idle_us) / operators_us
        self._predictor = Predictor(
            steps,
            [scale * each for each in steps_us],
            scale * sum(missing.values()),
            idle_us,
            now.batch or 1,
            layers.contender,
            layers.options,
        )
        catalogue = changes.pytorch_changes if model.backend == "torch" else changes.onnx_changes
        self._add([*catalogue(now)])
        self._add([*changes.retraining_changes(now)], _ONLY_PREDICTED.format("it needs retraining"))
        if model.backend != "torch":
            lacking = _ONLY_PREDICTED.format("ONNX Runtime has no such kernels here")
            self._add([*changes.porting_changes(now)], lacking)
        times = self._predict([change for change in self.findings if not change.is_slow])
        self._predict(self._add(self._combinations()), known=times)
        self._race_the_promising()
        for change in [each for each in self.findings if each.is_slow]:
            if self._seconds_left > _COMPILING_SECONDS + LEAST_ROUNDS * self._round_seconds:
                self._try([change])
                self._race_the_promising()
            else:
                self.findings[change].obstacle = _NO_TIME.format("try")
        self._note_better_parts()
        return f"As it is, {model} takes {format_time(whole_us)}."

    def on_layers_alone(self) -> str:
        self._layers = layers = Layers.on_backend(self.entry)
        predictor = Predictor(
            layers.steps, [], 0, 0, layers.batch, layers.contender, layers.options
        )
        runs = [predictor.runs_of(step.cases) for step in layers.steps]
        self.tell("Timing the layers as they are")
        times = self._times({run: run for own in runs for run in own}, share=0.5)
        steps_us = [
            step.item.count * sum(times.get(run, 0) for run in own)
            for step, own in zip(layers.steps, runs, strict=True)
        ]
        if not any(steps_us):
            raise BadInput("no layer could be timed; `layermark bench` on this source shows why")
        self._predictor = replace(predictor, steps_us=steps_us)
        can_batch = not any(step.item.states_batch for step in layers.steps)
        inputs = [ModelInput("input", "", layers.batch)] * can_batch
        now = Situation(layers.steps, layers.options, sum(steps_us), inputs)
        obstacle = _ONLY_PREDICTED.format("there is no model to run")
        tried = [*changes.layer_changes(now), *changes.retraining_changes(now)]
        times = self._predict(self._add(tried, obstacle), share=0.6)
        self._predict(self._add(self._combinations(), obstacle), share=1, known=times)
        untimed = steps_us.count(0) + sum(count for _, count in self.entry.reading.skipped)
        if untimed:
            self.remarks.append(f"Incomplete: the predictions leave out {untimed:,} operations.")
        total = format_time(sum(steps_us))
        return f"As they are, its layers take {total} on {layers.contender.name}, each run alone."

    def _add(self, found: Sequence[Change], obstacle: str = "") -> Sequence[Change]:
        self.findings |= {each: Finding(each.name, each.how, obstacle=obstacle) for each in found}
        return found

    def _one_round(
        self, runs: Iterable[Run], share: float, baselines: Mapping[Run, Run] | None = None
    ) -> dict[Run, Row]:
        """The rows of those that `share` of the time that is left has reached."""
        matrix = {run: [SourceLayer(run.case.layer.kind, run.case.layer)] for run in runs}
        schedule = Schedule(1, deadline=time.monotonic() + share * self._seconds_left)
        has_layers = any(run.backend == self._layers.contender.backend for run in matrix)
        with measuring(matrix, self._layers.variables if has_layers else {}) as measurement:
            measurement.take(schedule, lambda _: None, baselines=baselines)
            return measurement.rows_by_run()

    def _times(self, baselines: Mapping[Run, Run], share: float) -> Times:
        rows = self._one_round(baselines, share, baselines)
        self._note_if_busy(list(rows.values()))
        timed = {run: row for run, row in rows.items() if row["median_us"]}
        return {run: paired_rounds(row).get(0) or row["median_us"] for run, row in timed.items()}

    def _note_if_busy(self, rows: Sequence[Row]) -> None:
        busy = "The machine was too busy for these predictions to be trusted. Try when it is idle."
        if is_busy(rows) and busy not in self.remarks:
            self.remarks.append(busy)

    def _predict(
        self, found: Sequence[Change], share: float = _PREDICTING_SHARE, known: Times | None = None
    ) -> Times:
        """Returns the times that it took. A change whose runs are all `known` needs none."""
        effects = {change: change.effect for change in found if change.effect}
        predictor, known = self._predictor, known or {}
        needs = {change: predictor.runs(effect) for change, effect in effects.items()}
        new = [change for change, runs in needs.items() if not known.keys() >= set(runs)]
        if new:
            self.tell(f"Timing the layers that matter with: {_names(new)}")
        times = self._times(ChainMap(*(needs[change] for change in new)), share)
        for change, effect in effects.items():
            finding = self.findings[change]
            finding.predicted = predictor.speedup(effect, times if change in new else known)
            finding.predicted_by = "layers" if finding.predicted else ""
            if not (finding.predicted or change.recipe):
                finding.obstacle = "too few of its layers could be timed"
        self._try([each for each in found if each.recipe and not self.findings[each].predicted])
        return times

    def _run_of(self, change: Change) -> Run:
        return self._model.run(change.name, change.recipe, change.threads)

    def _try(self, found: Sequence[Change]) -> None:
        """One round of the whole model predicts what its layers cannot. No race counts it."""
        if not found:
            return
        self.tell(f"Trying the whole model with: {_names(found)}")
        baseline = self._model.run()
        rows = self._one_round([baseline, *map(self._run_of, found)], _TRYING_SHARE)
        self._note_if_busy(list(rows.values()))
        for change in found:
            finding = self.findings[change]
            if both := self._timed(change, rows, baseline, "try"):
                finding.predicted, finding.predicted_by = Speedup.of_rows(*both).ratio, "trial"

    def _timed(
        self, change: Change, rows: Mapping[Run, Row], baseline: Run, verb: str
    ) -> tuple[Row, Row] | None:
        """The rows before and after. Notes how far the outputs moved, or why there are none."""
        finding, run = self.findings[change], self._run_of(change)
        if baseline not in rows or run not in rows:
            finding.obstacle = _NO_TIME.format(verb)
        elif failed := [rows[each] for each in (run, baseline) if not rows[each]["median_us"]]:
            finding.is_ruled_out = True
            finding.obstacle = f"the model did not run: {failed[0]['reason']}"
        else:
            examples = change.recipe.examples if change.recipe else 1
            outputs = outputs_of(self._reference), outputs_of(run)
            finding.output_error = output_error(*outputs, examples)
            return rows[baseline], rows[run]
        return None

    def _combinations(self) -> list[Change]:
        predicted = {
            change: finding.predicted
            for change, finding in self.findings.items()
            if finding.predicted and (self.criteria.is_sound(finding) or not self.entry.model)
        }
        return [each for each in changes.combinations(predicted) if each not in self.findings]

    def _best_first(self) -> list[Change]:
        """A larger batch comes last, since only some users can have one."""

        def rank(change: Change) -> tuple[bool, float]:
            return "batch" in change.aspects, -(self.findings[change].predicted or 0)

        return sorted(self.findings, key=rank)

    def _race_the_promising(self) -> None:
        """As many at a time as the time allows, and the best in any case."""
        while waiting := self._waiting():
            seats = round(self._seconds_left / (LEAST_ROUNDS * self._round_seconds)) - 1
            is_first = not any(finding.measured for finding in self.findings.values())
            if seats > 0 or (is_first and self._seconds_left > 0):
                self._race(waiting[: max(1, min(seats, _MOST_RIVALS))])
            else:
                for change in waiting:
                    self.findings[change].obstacle = _NO_TIME.format("race")

    def _waiting(self) -> list[Change]:
        """The most promising change of each kind. The next one waits for that one to fail."""
        best: dict[tuple[str, ...], Change] = {}
        for change in self._best_first():
            finding = self.findings[change]
            if self.criteria.is_promising(finding) and not finding.measured:
                leader = best.setdefault(change.aspects, change)
                if self.findings[leader].measured:
                    finding.obstacle = f"{leader.name} is of the same kind, and is proven"
                    finding.is_ruled_out = True
            elif finding.measured and not self.criteria.objection(finding):
                best.setdefault(change.aspects, change)
        return [change for change in best.values() if not self.findings[change].measured]

    def _note_better_parts(self) -> None:
        proven = {
            change: finding.measured.ratio
            for change, finding in self.findings.items()
            if finding.measured and not self.criteria.objection(finding)
        }
        for whole, part in permutations(proven, 2):
            if part.is_part_of(whole) and proven[part] >= proven[whole]:
                self.findings[whole].better_part = part.name

    def _race(self, rivals: Sequence[Change]) -> None:
        self.tell(f"Racing the whole model with and without: {_names(rivals)}")
        baseline, *runs = self._model.run(), *map(self._run_of, rivals)
        runners = Runners(baseline, runs, self.criteria, self.deadline, time.monotonic())
        with measuring(self._model.matrix([baseline, *runs]), {}) as measurement:
            measurement.take(
                Schedule(SHORT_ROUNDS, deadline=self.deadline),
                lambda _: None,
                lambda: runners.next_round(measurement.rows_by_run()),
            )
            rows = measurement.rows_by_run()
        self._round_seconds = runners.seat_seconds or self._round_seconds
        for change in rivals:
            finding = self.findings[change]
            if not (both := self._timed(change, rows, baseline, "race")):
                continue
            if both[1]["rounds"] < min(LEAST_ROUNDS, SHORT_ROUNDS):
                finding.obstacle = _NO_TIME.format("race")
            else:
                finding.measured = Speedup.of_rows(*both, EACH_SHORT_LOOK)
                finding.is_busy = is_busy(both)


def _names(found: Sequence[Change]) -> str:
    return ", ".join(change.name for change in found)
