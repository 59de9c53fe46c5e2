"""Cutting runs into jobs, so that a new case changes one job and leaves the others as they are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from layermark.core.case import Placement, Run, kind_of
from layermark.core.errors import Unavailable
from layermark.core.values import digest
from layermark.measure.pairing import overridden_axes, work_of
from layermark.pipeline.site import Site
from layermark.store.cases import Store


@dataclass(frozen=True)
class Shard:
    """Runs for one device and one conda environment. Contenders of a case are in the same one."""

    runs: Sequence[Run]
    peers: int  # how many such jobs this host can run side by side

    @property
    def device_kind(self) -> str:
        return kind_of(self.runs[0].options.device)


def shards_of(
    runs: Iterable[Run], rounds: int, site: Site, store: Store
) -> tuple[dict[str, Shard], dict[Placement, str]]:
    """By name, such as gpu.cudnn.DIGEST; and why each contender that cannot load here does not."""
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        environment = site.environment(run.backend) if site.under_conda else ""
        groups.setdefault((run.options.device, environment), []).append(run)
    shards: dict[str, Shard] = {}
    unavailable = {}
    for (device, _), own in groups.items():
        peers = 1
        for placement in dict.fromkeys(run.placement for run in own):
            try:
                peers = site.peers(placement, store)
            except Unavailable as error:
                unavailable[placement] = str(error)
        for part in cut(own, site.most_runs(len(own), 1 if ":" in device else peers)):
            backends = sorted({run.backend for run in part})
            absent = sorted({run.contender.id for run in part if run.placement in unavailable})
            state = (rounds, absent, site.software(backends[0]))
            mark = digest(*state, *(run.id + "+" * run.may_widen for run in part), length=16)
            shards[f"{kind_of(device)}.{'-'.join(backends)}.{mark}"] = Shard(part, peers)
    return shards, unavailable


def cut(runs: Sequence[Run], most: int) -> Iterator[list[Run]]:
    """Halves them by the next bit of their cases' hashes, until each part has at most `most`.

    One case's runs stay together, since its contenders take turns.
    """

    def halve(part: list[tuple[int, Run]]) -> Iterator[list[Run]]:
        if len(part) > most and len({bits for bits, _ in part}) > 1:
            for side in (0, 1):
                yield from halve([(bits >> 1, run) for bits, run in part if bits & 1 == side])
        elif part:
            yield sorted((run for _, run in part), key=lambda run: run.id)

    overridden = overridden_axes(runs)
    return halve([(int(work_of(run, overridden), 16), run) for run in runs])
