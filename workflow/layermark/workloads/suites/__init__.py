"""The built-in suites: networks that a few lines build, and tables of shapes."""

from collections.abc import Mapping
from pathlib import Path

from layermark.core.errors import warn
from layermark.core.values import shorten
from layermark.workloads.readers import table
from layermark.workloads.suites import _networks, _transformers
from layermark.workloads.text import read_text
from layermark.workloads.workload import Workload

_TABLES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.csv"))}
NAMES = (*_networks.BUILDERS, *_transformers.BUILDERS, *_TABLES)


def read_suite(name: str, dims: Mapping[str, int]) -> Workload:
    workload, unused = Workload(name, name), dict(dims)
    if name in _TABLES:
        table.read_table(read_text(_TABLES[name]), workload)
        workload.is_collection = True
    elif name in _transformers.BUILDERS:
        suite = _transformers.BUILDERS[name]
        suite.build(workload, unused.pop(_transformers.LENGTH, suite.tokens))
    else:
        _networks.BUILDERS[name](_networks.Chain(workload))
    for dim in unused:
        warn(f"it has no dimension {shorten(dim)}", workload.at())
    workload.announce()
    return workload
