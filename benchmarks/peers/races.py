"""Races of our backends against PyTorch, one for each batch, kept as ordinary results folders."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.peers.cases import Batch
from layermark import api
from layermark.analysis.folder import Results
from layermark.analysis.table import Row
from layermark.cli._terminal import tell
from layermark.core.case import kind_of
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.core.values import digest
from layermark.measure.process import probe
from layermark.store.records import Record

PEER = "torch"
BACKENDS = {"gpu": ("cudnn", "cudnn_graph"), "cpu": ("onednn",)}
_CASE_SECONDS = 120  # so that one hang does not take the whole budget
_AMPLE_SECONDS = 360  # for one race
_FINISHED = "finished"


@dataclass(frozen=True)
class Field:
    """Who races, and where."""

    device: str
    ours: Sequence[Contender]

    @classmethod
    def on(cls, device: str, names: Sequence[str]) -> Self:
        """Without `names`, every backend of ours that loads. Each is given PyTorch's cuDNN."""
        theirs = "" if device == "cpu" else _cudnn_of(probe(Contender(PEER), device))
        ours = []
        for name in names or BACKENDS[kind_of(device)]:
            contender = Contender(name, library=theirs)
            try:
                loaded = _cudnn_of(probe(contender, device))
            except Unavailable as error:
                if names:
                    raise
                tell(f"Measuring without {name}: {error}")
                continue
            if loaded != theirs:
                raise Unavailable(
                    f"both sides must load one cuDNN, but {name} has {loaded or 'none'} and "
                    f"PyTorch has {theirs or 'none in a file of its own'}"
                )
            ours.append(contender)
        if not ours:
            raise Unavailable(f"none of our backends works on the {device}")
        return cls(device, ours)


def _cudnn_of(stack: Record) -> str:
    return str(stack["libraries"].get("cudnn", {}).get("path", ""))


@dataclass
class Races:
    field: Field
    folder: Path
    rounds: int
    deadline: float  # by time.monotonic()
    is_finished: bool = True

    def rows(self, batches: Sequence[Batch]) -> list[Row]:
        """Races each batch that an earlier call did not finish, while there is time."""
        rows: list[Row] = []
        for number, batch in enumerate(batches, 1):
            out = self._folder_of(batch)
            if not (out / _FINISHED).exists() and time.monotonic() < self.deadline:
                tell(f"Race {number} of {len(batches)}: {len(batch.cases)} cases, into {out}")
                self._race(batch, out)
            self.is_finished &= (out / _FINISHED).exists()
            rows += Results.read(out).rows if (out / "results.csv").exists() else ()
        return rows

    def _folder_of(self, batch: Batch) -> Path:
        contenders = (each.id for each in self.field.ours)
        name = digest(*(case.id for case in batch.cases), *contenders, str(self.rounds))
        return self.folder / "races" / f"{batch.precision}-{batch.layout}-{name}"

    def _race(self, batch: Batch, out: Path) -> None:
        seconds = max(self.deadline - time.monotonic(), 0.001)
        api.race(
            *map(str, batch.layers),
            contenders=[PEER, *(each.text for each in self.field.ours)],
            max_time=seconds,
            rounds=self.rounds,
            timeout=_CASE_SECONDS,
            out=out,
            device=self.field.device,
            mode=[mode for mode in batch.modes if any(case.mode is mode for case in batch.cases)],
            precision=batch.precision,
            layout=batch.layout,
        )
        # A race that was cut short is run again, unless it would be cut short for ever.
        if time.monotonic() < self.deadline or seconds >= _AMPLE_SECONDS:
            (out / _FINISHED).touch()
