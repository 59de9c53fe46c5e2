rule tabulate:
    localrule: True
    input:
        lambda _: run_if(not LEDGER.is_tabulated(), STUDY),
        receipts=expand(rules.measure.output.receipt, shard=STUDY.shards),
        token=rules.remeasure.output.token,
        retry_token=rules.retry.output.token,
    output:
        table=report(
            STUDY.folder / "results.csv", caption="../report/table.rst", category="Results"
        ),
        machine=STUDY.folder / "machine.json",
        stamp=LEDGER.tabulated,
    log:
        STUDY.state / "logs/tabulate.log",
    run:
        plainly(STUDY.tabulate)


rule report:
    localrule: True
    input:
        rules.tabulate.output,
        [STUDY.folder / "advice.csv"] * bool(STUDY.to_advise),
    output:
        figures=report(
            directory(STUDY.folder / "figures"),
            patterns=["{name}.svg"],
            caption="../report/figure.rst",
            category="Figures",
            labels={"figure": "{name}"},
        ),
        page=report(
            STUDY.folder / "report.html", caption="../report/page.rst", category="Results"
        ),
    log:
        STUDY.state / "logs/report.log",
    params:
        study=STUDY,  # for the captions
    run:
        plainly(STUDY.report)


rule check:
    """Fails the run if a case failed, but only once the report is built."""
    localrule: True
    input:
        rules.tabulate.output.stamp,
        rules.report.output.page,
    output:
        touch(LEDGER.passed),
    log:
        STUDY.state / "logs/check.log",
    run:
        if plainly(STUDY.has_failures):
            raise WorkflowError(console.EXPLAINED)
