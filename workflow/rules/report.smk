rule tabulate:
    localrule: True
    input:
        receipts=expand(rules.measure.output.receipt, shard=STUDY.shards),
        token=rules.remeasure.output.token,
        retry_token=rules.retry.output.token,
    output:
        table=STUDY.folder / "results.csv",
        machine=STUDY.folder / "machine.json",
        stamp=STUDY.tabulated,
    log:
        STUDY.state / "logs/tabulate.log",
    run:
        STUDY.tabulate(input.token, input.retry_token, input.receipts)


rule report:
    localrule: True
    input:
        rules.tabulate.output,
    output:
        figures=directory(STUDY.folder / "figures"),
        page=STUDY.folder / "report.html",
    log:
        STUDY.state / "logs/report.log",
    run:
        STUDY.report()


rule check:
    """Fails the run if a case failed, but only once the report is built."""
    localrule: True
    input:
        rules.tabulate.output.stamp,
        rules.report.output.page,
    output:
        touch(STUDY.passed),
    log:
        STUDY.state / "logs/check.log",
    run:
        if STUDY.has_failures():
            raise WorkflowError("Some cases failed: see the summary at the end.")
