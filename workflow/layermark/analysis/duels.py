"""Every comparison that a result set holds: each folder, and each contender, against the first."""

from functools import lru_cache

from layermark.analysis.comparison import Comparison
from layermark.analysis.folder import RaceTerms, Results
from layermark.analysis.race import Duel, Race, reading_notes
from layermark.analysis.result_set import ResultSet
from layermark.analysis.rows import distinct, timed
from layermark.analysis.speedup import TOLERANCE


def tolerance_of(result_set: ResultSet) -> float:
    """In percent: that of the races in it, if they agree, and otherwise the default."""
    own = {results.race.tolerance for results in result_set.folders.values() if results.race}
    return own.pop() if len(own) == 1 else TOLERANCE


def contenders_of(results: Results) -> list[str]:
    """The baseline comes first. Outside a race, it is the first contender that has a time."""
    names = distinct(results.rows, "contender")
    if results.race:
        order = [name for name in results.race.contenders if name in names]
    else:
        order = [name for name in names if name in distinct(timed(results.rows), "contender")]
    return list(dict.fromkeys([*order, *names]))


def duel_between(baseline: str, candidate: str, comparison: Comparison) -> Duel:
    return Duel(candidate, baseline, comparison, list(reading_notes(comparison.new.usage)))


@lru_cache(2)
def duels_in(result_set: ResultSet, reference: object = None) -> list[Duel]:
    """`reference` names a folder or a contender to take the first one's place."""
    folders, tolerance = result_set.folders, tolerance_of(result_set)
    first, *others = sorted(folders, key=lambda name: name != reference)
    duels = [
        duel_between(first, name, Comparison(folders[first], folders[name], tolerance))
        for name in others
    ]
    for folder, results in folders.items():
        names = sorted(contenders_of(results), key=lambda name: name != reference)
        if len(names) > 1:
            terms = results.race or RaceTerms(TOLERANCE, names)
            where = f" in {folder}" * bool(others)
            duels += (
                Duel(each.contender + where, each.baseline + where, each.comparison, each.left_out)
                for each in Race.of(results, *terms._replace(contenders=names)).duels
            )
    return duels
