"""The execution plans that cuDNN's heuristics offer for a graph. Listing them builds none."""

import ctypes
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from layermark.backends._shared.nvidia import (
    check_winograd_13x13,
    cudnn_failure,
    is_broken_installation,
)
from layermark.backends.cudnn_graph._frontend import Frontend
from layermark.backends.cudnn_graph._graph import Graph
from layermark.core.axes import Precision
from layermark.core.errors import Unsupported
from layermark.devices.base import Launch

_STATUS = re.compile(r"CUDNN_STATUS_\w+")
_HEURISTICS = ("A", "B", "FALLBACK")
_LARGE_TILES = (6, 13)  # those of Winograd's that have a numerical note and need an allowance


@dataclass
class _Heuristics:
    frontend: Frontend
    graph: Graph
    precision: Precision

    @property
    def barred(self) -> list[str]:
        """The numerical notes of engines that would compute in less than the case's precision."""
        if self.precision in (Precision.F16, Precision.BF16):
            return ["DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION"]
        # An elementwise engine has the note of tensor cores too, but no product to round.
        if not self.graph.multiplies:
            return ["DOWN_CONVERT_INPUTS"]
        is_tf32 = self.precision is Precision.TF32 and self.graph.allows_tf32
        return ["DOWN_CONVERT_INPUTS"] if is_tf32 else ["DOWN_CONVERT_INPUTS", "TENSOR_CORE"]

    def ask(self, *also_barred: str) -> tuple[Any, dict[str, int]]:
        """The frontend's graph, and where each plan first appears in its list."""
        cudnn = self.frontend.cudnn
        try:
            lowered = self.frontend.lower(self.graph, self.precision)
        except (cudnn.cudnnGraphNotSupportedError, RuntimeError) as error:
            raise _meaning(error, f"cuDNN refuses {self.graph}: ") from None
        try:
            lowered.create_execution_plans([getattr(cudnn.heur_mode, h) for h in _HEURISTICS])
        except cudnn.cudnnGraphNotSupportedError as error:
            # The message has each engine's reason, and one engine's fault may hide the only match.
            for line in str(error).splitlines():
                if any(map(is_broken_installation, _STATUS.findall(line))):
                    raise RuntimeError(f"cuDNN cannot list its engines: {line.strip()}") from None
            raise Unsupported(f"cuDNN has no engine for {self.graph} on these tensors") from None
        except RuntimeError as error:
            raise _meaning(error) from None
        notes = (*self.barred, *also_barred)
        lowered.deselect_numeric_notes([getattr(cudnn.numerical_note, note) for note in notes])
        places: dict[str, int] = {}
        for place in range(lowered.get_execution_plan_count()):
            places.setdefault(lowered.get_plan_name_at_index(place), place)
        return lowered, places

    def workspaces(self, *also_barred: str) -> dict[str, int]:
        """The workspace of each plan that has none of the barred notes.

        The frontend never tells notes, and tells a workspace only after a build that may take
        seconds. But under a limit that no plan can meet, its refusals give both at once.
        """
        lowered, places = self.ask(*also_barred)
        lowered.deselect_workspace_greater_than(-1)
        workspaces = {}
        for tag, place in places.items():
            try:
                lowered.build_plan_at_index(place)
            except (self.frontend.cudnn.cudnnGraphNotSupportedError, RuntimeError) as refusal:
                if needed := re.search(r"workspace violation\. Requires (\d+)", str(refusal)):
                    workspaces[tag] = int(needed[1])
                elif not isinstance(_meaning(refusal), Unsupported):
                    workspaces[tag] = 0  # it stays listed, so that its build reports the fault
        return workspaces

    @cached_property
    def buildable(self) -> tuple[Any, dict[str, int]]:
        return self.ask()

    @cached_property
    def deterministic(self) -> set[str]:
        return set(self.workspaces("NONDETERMINISTIC"))


@dataclass(frozen=True)
class ExecutionPlan:
    source: _Heuristics
    tag: str  # cuDNN's own: an engine and its knobs, as in eng28_k2=3
    workspace_bytes: int
    large_tile: int | None  # its edge, if this is Winograd with tiles of `_LARGE_TILES`

    @property
    def graph(self) -> Graph:
        return self.source.graph

    @property
    def engine(self) -> str:
        return self.tag.partition("_")[0]

    @property
    def name(self) -> str:
        return self.tag + (":winograd_nonfused" if self.large_tile else "")

    @property
    def is_deterministic(self) -> bool:
        return self.tag in self.source.deterministic

    def build(self) -> int:
        """Returns the bytes of workspace that it needs. Only the first call compiles."""
        if self.large_tile == 13:
            check_winograd_13x13(self.source.precision)
        lowered, places = self.source.buildable
        try:
            lowered.build_plan_at_index(places[self.tag])
        except (self.source.frontend.cudnn.cudnnGraphNotSupportedError, RuntimeError) as error:
            raise _meaning(error, f"cuDNN cannot build {self.tag}: ") from None
        return int(lowered.get_workspace_size_plan_at_index(places[self.tag]))

    def bind(self, addresses: Iterable[int], workspace: int) -> Launch:
        """The launch of a built plan, given the addresses of its graph's views."""
        lowered, places = self.source.buildable
        execute, handle = lowered.execute_plan_at_index, self.source.frontend.handle
        scalars, place = list(map(ctypes.c_float, self.graph.scalars)), places[self.tag]
        pointers = dict(enumerate([*addresses, *map(ctypes.addressof, scalars)], 1))

        def launch(_kept_alive: object = scalars) -> None:
            try:
                execute(pointers, workspace, place, handle)
            except RuntimeError as error:  # some plans refuse only now
                raise _meaning(error) from None

        return launch


def list_plans(frontend: Frontend, graph: Graph, precision: Precision) -> list[ExecutionPlan]:
    """Each once: those of heuristic A, then B, then the fallbacks. Never none."""
    source = _Heuristics(frontend, graph, precision)
    if not (workspaces := source.workspaces()):
        raise Unsupported(f"cuDNN has no engine for {graph} that keeps to {precision}")
    tiles = {
        tag: edge
        for edge in (_LARGE_TILES if graph.convolves else ())
        for tag in workspaces.keys() - source.workspaces(f"WINOGRAD_TILE_{edge}x{edge}").keys()
    }
    return [ExecutionPlan(source, tag, size, tiles.get(tag)) for tag, size in workspaces.items()]


def _meaning(error: Exception, prefix: str = "") -> Exception:
    """The frontend calls a failed compilation or an old driver "not supported" too.

    Only cuDNN's status, with which it ends its message, tells them apart. A message with no status
    comes from the frontend's own checks.
    """
    message = prefix + _one_line(error)
    if statuses := _STATUS.findall(message):
        return cudnn_failure(statuses[-1], message)
    return RuntimeError(message) if isinstance(error, RuntimeError) else Unsupported(message)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
