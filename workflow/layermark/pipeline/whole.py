"""Runs of a whole model in its own runtime, and `bench --whole`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from layermark.analysis.accounting import Account, Rounds
from layermark.analysis.folder import Results
from layermark.analysis.table import Row, round_medians
from layermark.analysis.trust import is_busy
from layermark.analysis.usage import usage_rows
from layermark.config.matrix import Entry, Use
from layermark.core.axes import Mode, Precision
from layermark.core.case import Case, Options, Run
from layermark.core.contender import Contender
from layermark.core.errors import BadInput
from layermark.core.schedule import Schedule
from layermark.layers._model import WholeModel
from layermark.measure.whole import PROFILED, observation_of
from layermark.pipeline.direct import BenchRequest, measuring
from layermark.runtimes import Model, OnnxModel, TorchModel
from layermark.runtimes.recipe import Recipe, model_to_json
from layermark.workloads.source_layer import SourceLayer

_RUNTIMES = {"torch": "PyTorch", "onnxruntime": "ONNX Runtime"}


def runtime_of(model: Model) -> str:
    """The backend that runs it."""
    return "torch" if isinstance(model, TorchModel) else "onnxruntime"


def passes_in_model(item: SourceLayer) -> tuple[Mode, ...]:
    """A model that does not say that it learns is used for inference."""
    return item.modes or (Mode.INFERENCE,)


@dataclass(frozen=True)
class ModelRuns:
    """Makes the runs of one model, as it is and with changes. They all take turns."""

    case: Case
    backend: str
    options: Options

    @classmethod
    def of(cls, entry: Entry, options: Options, batch: int, folder: Path) -> "ModelRuns":
        model = entry.model
        assert model
        if isinstance(model, TorchModel):
            from layermark.runtimes.pytorch import saved  # which imports PyTorch

            model = saved(model, folder)
        learns = any(mode.is_backward for item in entry.items for mode in item.modes)
        layer = WholeModel(n=batch, source=model_to_json(model), folder=str(folder))
        case = Case(layer, Mode.BACKWARD if learns else Mode.INFERENCE)
        return cls(case, runtime_of(model), Options(options.device, "hot", options.threads))

    def run(
        self,
        name: str = "",
        recipe: Recipe | None = None,
        threads: int | None = None,
        is_profiled: bool = False,
    ) -> Run:
        own = (recipe or Recipe()).as_options() + (PROFILED,) * is_profiled
        own += (("threads", str(threads)),) if threads else ()
        contender = Contender(self.backend, name or _RUNTIMES[self.backend], options=own)
        return Run(
            self.case, contender, replace(self.options, threads=threads or self.options.threads)
        )

    def matrix(self, runs: Sequence[Run]) -> dict[Run, list[SourceLayer]]:
        return {run: [SourceLayer("the whole model", self.case.layer)] for run in runs}

    def __str__(self) -> str:
        work = "a forward and backward pass" if self.case.mode.is_backward else "inference"
        threads = self.options.threads
        where = (
            f"{threads} thread{'s' * (threads > 1)}" if threads else f"the {self.options.device}"
        )
        return f"{work} in {_RUNTIMES[self.backend]} on {where}"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="layermark-") as folder:
        yield Path(folder)


def check_batch_is_open(entry: Entry) -> None:
    is_open = isinstance(entry.model, OnnxModel) and entry.model.batch_names
    if entry.model and "batch_sizes" in entry.axes and not is_open:
        raise BadInput(
            "the whole model runs at the batch size of its own inputs, so leave out --batch-size. "
            "A function that builds a PyTorch model can take sizes as parameters, from --dim"
        )


def bench_whole(
    request: BenchRequest, schedule: Schedule, tell: Callable[[str], None]
) -> tuple[Results, list[Account], list[str]]:
    """The layers' results, each model's account, and why any model did not run.

    The model takes its turns between the layers, so that the machine's drift meets both.
    """
    workless = {}
    for entry, workload in zip(request.entries, request.workloads, strict=True):
        idle = (each for each in workload.skipped if not each.does_work)
        workless[entry.workload] = {(node, each.what) for each in idle for node in each.nodes}
        if not entry.model:
            raise BadInput("--whole needs an ONNX or a PyTorch model", workload.at())
        check_batch_is_open(entry)
    matrix, uses = request.matrix(modes=(Mode.INFERENCE,)), request.uses(modes=(Mode.INFERENCE,))
    with scratch_folder() as folder:
        models: dict[Run, tuple[str, Entry, list[Use]]] = {}
        every = dict(matrix)
        for entry in request.entries:
            for (options, batch), own in _by_setup(entry, uses).items():
                runs = ModelRuns.of(entry, options, batch, folder)
                at_batch = f" at batch size {batch}" * ("batch_sizes" in entry.axes)
                title = f"{entry.workload or 'the model'}{at_batch}, {runs}"
                models[run := runs.run(is_profiled=True)] = title, entry, own
                every |= runs.matrix([run])
        with measuring(every, request.libraries(matrix)) as measurement:
            measurement.take(schedule, tell)
            rows = measurement.rows_by_run(schedule.rounds)
            results = replace(measurement, matrix=matrix).results(schedule.rounds)
        accounts, problems = [], []
        for run, (title, entry, own) in models.items():
            if not (whole_us := rows[run]["median_us"]):
                problems.append(f"The whole model did not run ({title}): {rows[run]['reason']}")
                continue
            seen = observation_of(run)
            account = Account(
                title,
                round_medians(rows[run]),
                seen.profile,
                entry.items,
                _rounds(entry.items, own, rows),
                is_busy=is_busy([rows[run]]) or is_busy(results.rows),
                has_tf32=seen.has_tf32,
                page_faults=seen.page_faults if seen.churns_memory(whole_us) else 0,
                workless=workless[entry.workload],
            )
            accounts.append(account)
    return replace(results, usage=usage_rows(uses)), accounts, problems


def _by_setup(entry: Entry, uses: Sequence[Use]) -> dict[tuple[Options, int], list[Use]]:
    """The runs that do what the model does, for each device, count of threads and batch size."""
    setups: dict[tuple[Options, int], list[Use]] = {}
    for use in (each for each in uses if each.entry.items is entry.items):
        case, options = use.run.case, use.run.options
        is_own = case.precision is (use.item.precision or Precision.F32)
        if is_own and case.mode in passes_in_model(use.item) and set(use.weights) <= {"same"}:
            for batch in use.batch_sizes or [1]:
                key = Options(options.device, "hot", options.threads), batch
                setups.setdefault(key, []).append(use)
    if not setups:
        raise BadInput(
            "--whole sets the model beside layers in its own mode, precision and format of "
            "weights, and the flags leave none of those"
        )
    return setups


def _rounds(
    items: Sequence[SourceLayer], uses: Sequence[Use], rows: Mapping[Run, Row]
) -> dict[str, list[Rounds]]:
    """Each pass counts in its fastest layout."""
    timed = (use for use in uses if rows[use.run]["median_us"])
    best = {
        (use.run.contender.name, id(use.item), use.run.case.mode): round_medians(rows[use.run])
        for use in sorted(timed, key=lambda use: -rows[use.run]["median_us"])
    }

    def total(contender: str, item: SourceLayer) -> Rounds:
        passes = (best.get((contender, id(item), mode), ()) for mode in passes_in_model(item))
        return [item.count * sum(each) for each in zip(*passes, strict=False)]

    names = dict.fromkeys(use.run.contender.name for use in uses)
    return {name: [total(name, item) for item in items] for name in names}
