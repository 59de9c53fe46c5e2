rule plan_counters:
    """After `tabulate`, so that no profiler starts before the last timing job has ended."""
    localrule: True
    input:
        rules.tabulate.output.stamp,
        token=rules.remeasure.output.token,
        retry_token=rules.retry.output.token,
    output:
        plan=STUDY.state / "counter_plans/{shard}.json",
    log:
        STUDY.state / "logs/plan_counters.{shard}.log",
    run:
        plainly(COUNTERS.write_plan, wildcards.shard, output.plan)


rule profile:
    """Runs one call of each of a plan's kernels under Nsight Compute."""
    input:
        plan=rules.plan_counters.output.plan,
    output:
        receipt=STUDY.state / "counters/{shard}.json",
    log:
        STUDY.state / "logs/profile.{shard}.log",
    params:
        launch=JOBS.launch,  # quoted already
    # On one host, Nsight Compute's processes take turns anyway.
    threads: lambda wildcards: JOBS.threads(wildcards, workflow.resource_settings.cores, alone=True)
    resources:
        **JOBS.resources,
    conda:
        JOBS.environment
    shell:
        "{params.launch} counters"
        " {input.plan:q} {output.receipt:q} 2> {log:q}"


rule counters:
    """Not part of the default target: `snakemake --cores all counters`."""
    localrule: True
    input:
        rules.tabulate.output.stamp,
        ancient(rules.report.output.page),  # which is written again, with the counters
        receipts=expand(rules.profile.output.receipt, shard=COUNTERS.shards),
        token=rules.remeasure.output.token,
        retry_token=rules.retry.output.token,
    output:
        COUNTERS.table,
    log:
        STUDY.state / "logs/counters.log",
    run:
        if problem := plainly(COUNTERS.tabulate, input.receipts):
            fail(problem)
