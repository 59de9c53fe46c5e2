"""A figure's `rename`: other names for the folders, contenders and workloads of a result set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct
from layermark.analysis.table import Row
from layermark.core.errors import BadInput
from layermark.core.values import shorten


def renamable(result_set: ResultSet) -> list[list[str]]:
    """The names of its folders, of its contenders and of its workloads."""
    whole = result_set.whole
    contenders, workloads = distinct(whole.rows, "contender"), distinct(whole.usage, "workload")
    return [list(whole.folders), contenders, workloads]


def renamed(result_set: ResultSet, names: Mapping[str, str]) -> ResultSet:
    """Two things of a kind may not get one name, or their rows would be taken for each other."""
    for old in renamable(result_set):
        new = [names.get(name, name) for name in old]
        if twice := [name for name in new if new.count(name) > 1]:
            raise BadInput(f"rename: {shorten(twice[0])} would be the name of two things")
    folders = {names.get(n, n): _renamed(each, names) for n, each in result_set.folders.items()}
    whole = result_set.narrowed_from
    return ResultSet(folders, whole and renamed(whole, names))


def _renamed(results: Results, names: Mapping[str, str]) -> Results:
    def table(rows: Iterable[Row]) -> list[Row]:
        return [
            row | {c: names[row[c]] for c in ("contender", "workload") if row.get(c) in names}
            for row in rows
        ]

    race = results.race
    return replace(
        results,
        rows=table(results.rows),
        stacks=table(results.stacks),
        ceilings=table(results.ceilings),
        usage=table(results.usage),
        counters=table(results.counters),
        race=race and race._replace(contenders=[names.get(n, n) for n in race.contenders]),
    )
