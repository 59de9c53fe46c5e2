"""Where jobs run, and how much of that this process can know."""

import logging
from functools import cache

from layermark.backends import NAMES, backend_type
from layermark.config.keys import Config
from layermark.core.case import Placement, kind_of, ordinal_of
from layermark.core.contender import Contender
from layermark.core.errors import BadInput, warn
from layermark.core.values import digest
from layermark.devices.host import usable_cores
from layermark.devices.native import override_variable
from layermark.measure.process import probe
from layermark.measure.selection import automatic_backend, gpu_backend, nvidia_listing
from layermark.pipeline.environments import environment_of, fingerprint
from layermark.pipeline.fetch import release_variables
from layermark.store.cases import Store
from layermark.store.records import Record

# Runs in a job. A cluster has many devices to fill, and a host saves on starting workers.
_MOST_ON_CLUSTER, _MOST_ON_HOST = 64, 250


class Site:
    """On a cluster nothing here looks at this host, since each job's node must plan the same."""

    def __init__(self, config: Config, *, on_cluster: bool, under_conda: bool) -> None:
        self.on_cluster, self.under_conda = on_cluster, under_conda
        self.can_probe = not (on_cluster or under_conda)
        self.cores = None if on_cluster else usable_cores()
        self.variables = {override_variable(k): str(v) for k, v in config.libraries.items()}
        self._probe = cache(self._probe_anew)
        self._chosen: set[str] = set()  # the backends that `auto` has stood for
        self.automatic = cache(self._automatic)
        self.environment = cache(lambda name: environment_of(name, config.environments.get(name)))
        if config.environments and not under_conda:
            place = next(iter(config.environments.values())).place
            warn("`environments` has no effect without --sdm conda", place)
        for entry in config.entries if on_cluster else ():
            for device in {**config.axes, **entry.axes}.get("device", ()):
                if device and ordinal_of(device):
                    problem = f"a cluster gives each job one card, so write {kind_of(device)}"
                    raise BadInput(f"device {device}: {problem}", entry.place)

    def _probe_anew(self, contender: Contender, device: str) -> Record:
        return probe(contender, device, self.variables)

    def choose_releases(self, store: Store) -> None:
        """A folder goes on with the release that it began on. In a new one, `auto` is current."""
        begun = {c.backend: stack for (c, _), stack in store.stacks().items() if c.id == c.backend}
        for name in {*self._chosen, *begun} & {*NAMES} if self.can_probe else ():
            for library in backend_type(name).library_names[:1]:
                if override_variable(library) not in self.variables:
                    in_use = begun[name]["libraries"][library]["path"] if name in begun else None
                    if chosen := release_variables(name, in_use):
                        self.variables |= chosen
                        self._probe.cache_clear()

    def _automatic(self, device_kind: str | None) -> str:
        if self.can_probe or device_kind not in (None, "cpu", "gpu"):  # which need no probe
            self._chosen.add(backend := automatic_backend(self._probe, device_kind))
            return backend
        found = None if self.on_cluster or device_kind == "cpu" else gpu_backend()
        backend = found or ("cudnn" if device_kind == "gpu" else "onednn")
        why = (
            "since a cluster's nodes are not probed"
            if self.on_cluster
            else "by this host's hardware"
        )
        note = f"The backend `auto` is {backend}, {why}. Name another in `backends`."
        logging.getLogger("layermark").info(note)
        return backend

    def software(self, backend: str) -> str:
        """What decides the libraries that a job loads, where no probe tells their versions."""
        environment = fingerprint(self.environment(backend)) if self.under_conda else None
        return "" if self.can_probe else digest(environment, sorted(self.variables.items()))

    def peers(self, placement: Placement, store: Store) -> int:
        """How many of its jobs this host can run side by side. Raises `Unavailable`."""
        device = placement[1]
        if self.can_probe:
            stack = self._probe(*placement)
            store.check(*placement, stack)
            return len(stack["device"]["twins"]) if device != "cpu" else 1
        return 1 if self.on_cluster or kind_of(device) != "gpu" else _listed_gpus()

    def most_runs(self, count: int, devices: int) -> int:
        """In one job, of `count` in all."""
        if self.on_cluster:
            return _MOST_ON_CLUSTER
        if devices == 1:
            return _MOST_ON_HOST
        # Jobs are uneven, so each card gets several. A power of two seldom moves with the count.
        return min(_MOST_ON_HOST, 1 << (count // (4 * devices)).bit_length())


def _listed_gpus() -> int:
    """One too many does no harm: its job waits for a card's lock."""
    return max(1, sum(line.startswith(b"GPU ") for line in nvidia_listing().splitlines()))
