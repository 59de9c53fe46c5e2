"""The workflow's target `figures`. It reads no source, probes no device and measures nothing."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from layermark.config.keys import merged_keys
from layermark.core.errors import BadInput, ending_on_bad_input, writing_to
from layermark.pipeline import DEFAULT_CONFIG
from layermark.store import locks

FOLDER = Path("figures")


class Figures:
    def __init__(self, files: Sequence[Path], overrides: Mapping[str, Any]) -> None:
        from layermark.report.paper import read_orders  # slow to import

        with ending_on_bad_input():
            nodes = merged_keys(files, overrides, DEFAULT_CONFIG)
            if "figures" not in nodes:
                raise BadInput("the config has no `figures`, such as [{type: time_by_layer}]")
            self._orders = read_orders(nodes["figures"])

    def save(self) -> None:
        from layermark.report.paper import save_orders

        on_wait = partial(print, "figures: waiting for a measurement", file=sys.stderr)
        with locks.host(alone=False, on_wait=on_wait), writing_to(FOLDER):
            save_orders(self._orders, FOLDER)
        print(f"In {FOLDER}/: {', '.join(order.name for order in self._orders)}", file=sys.stderr)
