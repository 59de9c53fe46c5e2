"""oneDNN's implementations of a case and, for the layout `any`, each layout worth trying."""

from collections.abc import Container, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from types import ModuleType

from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.backends.onednn._engine import Engine
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import ALL_ALIKE, ROWS_ALIKE, TAGS, Planner
from layermark.backends.onednn._program import Program
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported


def candidates_of(engine: Engine, module: ModuleType, request: Request) -> list[Candidate]:
    case = request.case
    layout = case.stored_layout
    tags = module.tags(case.layer) if layout is Layout.ANY else (TAGS[layout],)
    if tags in (ALL_ALIKE, ROWS_ALIKE) and not request.shared:
        tags = tags[:1]
    found: dict[str, Candidate] = {}
    refusal = Unsupported(f"oneDNN has no {case.precision} kernel for this case on this CPU")

    def build(
        plan: Plan | Steps, position: int, label: str, tag: str, cleanup: ExitStack
    ) -> Kernel:
        program = Program(engine, plan, request, cleanup)
        for _ in range(position):
            program.advance()
        return program.kernel(label, tag)

    for tag in tags:
        try:
            plan = module.plan(
                case.layer, Planner(engine, case, request.inputs, tag, request.cleanup)
            )
        except Unsupported as error:  # another layout may do
            refusal = error
            continue
        for position, program in enumerate(_implementations(engine, plan, request)):
            label = program.name + (f" {tag}" if len(tags) > 1 else "")
            label += f" #{position + 1}" if label in found else ""
            traits = (program.name, program.workspace_bytes, program.is_reference)
            found[label] = Candidate(label, partial(build, plan, position, label, tag), *traits)
    if not found:
        raise refusal
    return [_unraced_if_outdone(each, found) for each in found.values()]


def _unraced_if_outdone(candidate: Candidate, offered: Container[str]) -> Candidate:
    """A dense convolution for SSE 4.1 has half the lanes of its twin for AVX2, and no FMA."""
    family, _, instructions = candidate.implementation.partition(":")
    if family in ("jit", "jit_1x1") and instructions == "sse41" and f"{family}:avx2" in offered:
        return replace(candidate, is_reference=True)
    return candidate


def _implementations(engine: Engine, plan: Plan | Steps, request: Request) -> Iterator[Program]:
    """One program, which moves on to the library's next choice between the steps."""
    with suppress(Unsupported), ExitStack() as cleanup:
        program = Program(engine, plan, request, cleanup)
        yield program
        while request.case.layer.has_algorithms:
            program.advance()
            yield program
