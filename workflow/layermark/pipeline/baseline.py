"""A config's `baseline`: the results that a study is compared with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from layermark.analysis.comparison import COMPARISON_COLUMNS, Comparison
from layermark.analysis.folder import Results, write_optional
from layermark.analysis.table import to_csv
from layermark.config.yaml_nodes import Node
from layermark.core.errors import BadInput
from layermark.core.values import digest, shorten
from layermark.workloads.text import find_file


@dataclass(frozen=True)
class Baseline:
    folder: Path
    digest: str  # of its rows, so that the report follows a change in them

    @classmethod
    def named(cls, node: Node, own: Path) -> Self:
        """By its label or its path. It is read now, so that a fault shows before any measuring."""
        label = Path("results", node.text())
        is_label = find_file(str(label / "results.csv"), Path())
        folder = label if is_label else find_file(node.text(), Path(node.place.source).parent)
        if own.resolve() in (label.resolve(), folder and folder.resolve()):
            problem = f"baseline: {own} is this run's own folder; give the run another label"
            raise BadInput(problem, node.place)
        if not folder:
            problem = f"baseline: there is no label or folder {shorten(node.text())}"
            raise BadInput(problem, node.place)
        return cls(folder, digest(to_csv(Results.read(folder).rows)))

    def compared(self, results: Results) -> Comparison:
        return Comparison(Results.read(self.folder), results)


def write_comparison(comparison: Comparison | None, folder: Path) -> None:
    rows = comparison.rows if comparison else []
    write_optional(folder / "comparison.csv", rows, COMPARISON_COLUMNS)
