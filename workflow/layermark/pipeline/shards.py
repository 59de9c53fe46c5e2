"""Cutting runs into jobs, so that a new case changes one job and leaves the others as they are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from layermark.core.case import Placement, Run, digest, kind_of
from layermark.core.errors import Unavailable
from layermark.pipeline.direct import by_placement
from layermark.pipeline.site import Site
from layermark.store.cases import Store


@dataclass(frozen=True)
class Shard:
    placement: Placement
    runs: Sequence[Run]
    peers: int  # how many such jobs this host can run side by side

    @property
    def device_kind(self) -> str:
        return kind_of(self.placement[1])


def shards_of(
    runs: Iterable[Run], rounds: int, site: Site, store: Store
) -> tuple[dict[str, Shard], dict[Placement, str]]:
    """By name, such as gpu.cudnn.DIGEST; and why each backend that cannot load here does not."""
    shards, unavailable = {}, {}
    for placement, own in by_placement(runs).items():
        (backend, device), peers = placement, 1
        try:
            peers = site.peers(placement, store)
        except Unavailable as error:
            unavailable[placement] = str(error)
        state = (rounds, placement in unavailable, site.software(backend))
        for part in cut(own, site.most_runs(len(own), 1 if ":" in device else peers)):
            shard, mark = (
                Shard(placement, part, peers),
                digest(*state, *(run.id for run in part), length=16),
            )
            shards[f"{shard.device_kind}.{backend}.{mark}"] = shard
    return shards, unavailable


def cut(runs: Sequence[Run], most: int) -> Iterator[list[Run]]:
    """Halves them by the next bit of their cases' hashes, until each part has at most `most`.

    One case's runs stay together, since two thread counts may turn out the same on a node.
    """

    def halve(part: list[tuple[int, Run]]) -> Iterator[list[Run]]:
        if len(part) > most and len({bits for bits, _ in part}) > 1:
            for side in (0, 1):
                yield from halve([(bits >> 1, run) for bits, run in part if bits & 1 == side])
        elif part:
            yield sorted((run for _, run in part), key=lambda run: run.id)

    return halve([(int(run.case.id.rpartition("-")[2], 16), run) for run in runs])
