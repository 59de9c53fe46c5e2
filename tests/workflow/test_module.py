"""The workflow as a module of another one, which has a config and rules of its own."""

import sys

from tests.study import rows_of

IMPORTER = """
from layermark.pipeline import SNAKEFILE

configfile: "config/config.yaml"

module layermark:
    snakefile: str(SNAKEFILE)
    config: config["benchmarks"]
    prefix: "timings"

use rule * from layermark as layermark_*

rule figures:
    input: rules.layermark_tabulate.output.table
    output: "copy.csv"
    shell: "cp {input} {output}"
"""
CONFIG = """
samples: [a, b]
benchmarks: {backends: numpy, modes: forward, rounds: 1, layers: [softmax c=2]}
"""


def test_it_takes_the_config_and_the_prefix_that_it_is_given(study):
    (study.folder / "Snakefile").write_text(IMPORTER)
    (study.folder / "config/config.yaml").write_text(CONFIG)
    study.command = [sys.executable, "-m", "snakemake", "--cores", "1"]
    # Without our profile each small rule starts Snakemake anew. The first two need not.
    study.layermark("layermark_remeasure", "layermark_retry", "--force-use-threads")
    study.layermark("figures")
    assert [row["status"] for row in rows_of((study.folder / "copy.csv").read_text())] == ["ok"]
    assert list(study.folder.glob("timings/results/local/cases/numpy/softmax-*.json"))
    assert not (study.folder / "results").exists()
    assert "Nothing to be done" in "".join(study.layermark("figures"))

    (study.folder / "config/config.yaml").write_text(CONFIG.replace("rounds", "round"))
    assert "the module's config: a config has no key 'round'" in study.layermark(status=2)[1]
