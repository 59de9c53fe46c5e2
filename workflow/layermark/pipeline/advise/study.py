"""`advise: true` in a config."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from layermark.analysis.advice import Criteria
from layermark.analysis.folder import ADVICE_COLUMNS
from layermark.analysis.speedup import TOLERANCE
from layermark.analysis.table import to_csv
from layermark.config.keys import Config
from layermark.config.matrix import Entry
from layermark.core.errors import BadInput
from layermark.pipeline.site import Site
from layermark.runtimes import OnnxModel, TorchModel
from layermark.store.records import write_atomically


def entries_to_advise(config: Config, site: Site) -> list[Entry]:
    """Its models, or else its other workloads, each on the first of the config's setups."""
    if site.on_cluster:
        raise BadInput(
            "advise: true would measure on this node, and not in a job. On a cluster, leave it "
            "out, and run `layermark advise MODEL` in an allocation"
        )
    models = [entry for entry in config.entries if entry.model]
    if not (entries := models or [entry for entry in config.entries if entry.workload]):
        raise BadInput("advise: true needs a model or a suite among the `layers`")

    def on_first_setup(entry: Entry) -> Entry:
        axes, model = {**config.axes, **entry.axes}, entry.model
        has_open_batch = not all(item.states_batch for item in entry.items)
        if model:
            has_open_batch = isinstance(model, OnnxModel) and bool(model.batch_names)
        names = ["device", "threads", *["batch_sizes"] * has_open_batch]
        names += ["backends"] * (not isinstance(model, TorchModel))
        return replace(entry, axes={name: axes[name][:1] for name in names if name in axes})

    return list(map(on_first_setup, entries))


def write_advice(entries: Sequence[Entry], path: Path) -> None:
    # Slow to import, and most runs need neither.
    from layermark.pipeline.advise.advisor import MAX_TIME, advise_on
    from layermark.report.whole_model import print_advice

    tell = partial(print, file=sys.stderr)
    found = advise_on(entries, Criteria(TOLERANCE), MAX_TIME * len(entries), tell)
    write_atomically(path, to_csv((row for each in found for row in each.rows), ADVICE_COLUMNS))
    for advice in found:
        print_advice(advice, sys.stderr)
