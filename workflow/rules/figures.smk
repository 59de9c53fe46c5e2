rule figures:
    """Draws the config's `figures` from results/published/. It has no input that a rule makes."""
    localrule: True
    log:
        ".snakemake/log/figures.log",
    run:
        FIGURES().save()
