"""What the workflow says before a run, after it, and after a dry run."""

import os
import sys
from collections.abc import Collection, Sequence

from layermark.analysis.folder import Results
from layermark.analysis.result_set import ResultSet
from layermark.core.errors import BadInput, warn
from layermark.measure.shard import with_cores
from layermark.measure.supervisor import unfinished
from layermark.pipeline.forecast import describe
from layermark.pipeline.study import Study
from layermark.report.terminal import Summary

_UNFINISHED = (
    "The table is not up to date. What was measured is kept: to go on from there, "
    "run again, without --forceall or -R."
)


def print_start(study: Study, logs: Sequence[str]) -> None:
    where = "".join(f" Snakemake's log is {os.path.relpath(log)}" for log in logs[:1])
    print(f"Cases: {len(study.matrix)}, for {study.folder}.{where}", file=sys.stderr)


def print_summary(study: Study) -> None:
    if not study.ledger.is_tabulated():
        _print_refusals(study)
        print(_UNFINISHED, file=sys.stderr)
        return
    results = Results.read(study.folder)
    fresh = sum(row["measured_at"] >= study.started for row in results.rows)
    kept = sum("" < row["measured_at"] < study.started for row in results.rows)
    absent = [f"{c.name} is unavailable: {reason}" for (c, _), reason in study.unavailable.items()]
    lines = list(dict.fromkeys(absent))
    # A probe sees by itself that a backend has become available.
    if any(row["status"] != "unavailable" or not study.site.can_probe for row in results.failures):
        lines.append("To measure only the failed cases again, add: -R retry")
    if study.baseline:
        lines += [f"Against {study.baseline.folder}:", *study.baseline.compared(results).summary()]
    lines.append(f"Measured now: {fresh}. Kept from earlier runs: {kept}.")
    page = study.folder / "report.html"
    has_report = page.exists() and page.stat().st_mtime >= study.ledger.tabulated.stat().st_mtime
    shown = "report.html, results.csv and figures/" if has_report else "results.csv"
    lines.append(f"See {study.folder}/{shown}")
    print(file=sys.stderr)
    Summary(ResultSet({study.folder.name: results}), sys.stderr).print(closing=lines)


def _print_refusals(study: Study) -> None:
    """Snakemake buries them under its own account of each failed job."""
    logs = (study.state / f"logs/measure.{shard}.log" for shard in study.shards)
    texts = (log.read_text(errors="replace") for log in logs if log.exists())
    lines = (line for text in texts for line in text.splitlines() if line.startswith("error: on "))
    for line in dict.fromkeys(lines):
        print(line, file=sys.stderr)


def print_forecast(study: Study, renewed: Collection[str]) -> None:
    """`renewed` names the tokens' files that the run would write anew."""
    store, cores, rounds = study.ledger.store(renewed), study.cores(), study.schedule.rounds
    due = (each for name, each in study.shards.items() if renewed or name in study.ledger.due)
    shards = ([r for r in each.runs if r.placement not in study.unavailable] for each in due)
    try:
        jobs = [list(unfinished(with_cores(runs, cores), store, rounds)) for runs in shards]
    except BadInput as error:
        warn(f"no estimate: {error}")
        return
    ceilings = sum(len(shard.runs) for shard in study.shards.values()) - len(study.matrix)
    lines = [f"Cases: {len(study.matrix)}{f', and {ceilings} for the ceilings' * bool(ceilings)}."]
    lines += describe(list(filter(None, jobs)), rounds)
    lines += [f"{c.name} is unavailable: {reason}" for (c, _), reason in study.unavailable.items()]
    print("", *lines, sep="\n")
