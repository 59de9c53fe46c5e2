rule advise:
    """For `advise: true`. After `tabulate`, so that no other job measures beside it."""
    localrule: True
    input:
        rules.tabulate.output.stamp,
    output:
        STUDY.folder / "advice.csv",
    log:
        STUDY.state / "logs/advise.log",
    run:
        plainly(STUDY.advise)
