rule remeasure:
    """`-R remeasure`, like --forceall, measures every case again."""
    localrule: True
    output:
        token=STUDY.state / "token",
    log:
        STUDY.state / "logs/remeasure.log",
    run:
        plainly(renew_token, output.token)


rule retry:
    """`-R retry` measures again only the cases that failed or ran out of memory."""
    localrule: True
    output:
        token=STUDY.state / "retry_token",
    log:
        STUDY.state / "logs/retry.log",
    run:
        plainly(renew_token, output.token)


rule plan:
    localrule: True
    input:
        lambda wildcards: run_if(wildcards.shard in LEDGER.due, STUDY),
        rules.remeasure.output.token,
        rules.retry.output.token,
    output:
        plan=STUDY.state / "plans/{shard}.json",
    log:
        STUDY.state / "logs/plan.{shard}.log",
    run:
        plainly(STUDY.write_plan, wildcards.shard, output.plan)


rule measure:
    """Measures those of a plan's runs that the store does not have."""
    input:
        plan=rules.plan.output.plan,
        token=rules.remeasure.output.token,
        retry_token=rules.retry.output.token,
    output:
        receipt=STUDY.state / "receipts/{shard}.json",
    log:
        STUDY.state / "logs/measure.{shard}.log",
    params:
        launch=JOBS.launch,  # quoted already
    threads: lambda wildcards: JOBS.threads(wildcards, workflow.resource_settings.cores)
    resources:
        **JOBS.resources,
    conda:
        JOBS.environment
    shell:
        "{params.launch} shard"
        " {input.plan:q} {input.token:q} {input.retry_token:q} {output.receipt:q} 2> {log:q}"
