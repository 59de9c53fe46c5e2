"""The two ways from a matrix to results: through the Snakemake workflow, or directly."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

# Where the Snakefile is: inside an installed package, or at the top of a checkout.
BUNDLE = _PACKAGE / "_bundle" if (_PACKAGE / "_bundle").is_dir() else _PACKAGE.parents[1]
SNAKEFILE = BUNDLE / "workflow/Snakefile"  # public: for a `module` statement
DEFAULT_CONFIG = Path("config/config.yaml")
CONFIG_SCHEMA = Path("config/config.schema.json")  # for editors; the default config names it
