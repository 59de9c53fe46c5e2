"""oneDNN's implementations of a case and, for the layout `any`, each layout worth trying."""

from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from types import ModuleType

from layermark.backends.kernel import Candidate, Kernel, Request
from layermark.backends.onednn._engine import Engine
from layermark.backends.onednn._plan import Plan, Steps
from layermark.backends.onednn._planner import ALL_ALIKE, ROWS_ALIKE, TAGS, Planner
from layermark.backends.onednn._program import Program
from layermark.backends.onednn._reordered import ReorderedProgram
from layermark.core.axes import Layout
from layermark.core.errors import Unsupported


def candidates_of(engine: Engine, module: ModuleType, request: Request) -> list[Candidate]:
    """A layer's file gives a plan, or a list of plans that compete."""
    layer, layout = request.case.layer, request.case.stored_layout
    tags = module.tags(layer) if layout is Layout.ANY else (TAGS[layout],)
    if tags in (ALL_ALIKE, ROWS_ALIKE) and not request.shared:
        tags = tags[:1]
    found = _in_layouts(engine, module, request, tags, Program)
    has_images = {layer.input_shape[2:], layer.output_shape[2:]} != {layer.unit_image}
    is_fixed = layout is not Layout.ANY and has_images and not layer.is_row_major
    if is_fixed and all(each.is_reference for each in found):
        others = [tag for tag in module.tags(layer) if tag not in tags]
        with suppress(Unsupported):
            reordered = _in_layouts(engine, module, request, others, ReorderedProgram)
            found += [each for each in reordered if not each.is_reference]
    return found


def _in_layouts(
    engine: Engine, module: ModuleType, request: Request, tags: Sequence[str], kind: type[Program]
) -> list[Candidate]:
    case = request.case
    found: dict[str, Candidate] = {}
    refusal = Unsupported(f"oneDNN has no {case.precision} kernel for this case on this CPU")

    def build(
        plan: Plan | Steps, position: int, label: str, tag: str, cleanup: ExitStack
    ) -> Kernel:
        program = kind(engine, plan, request, cleanup)
        for _ in range(position):
            program.advance()
        return program.kernel(label, tag)

    for tag in tags:
        try:
            plans = module.plan(
                case.layer, Planner(engine, case, request.inputs, tag, request.cleanup)
            )
        except Unsupported as error:  # another layout may do
            refusal = error
            continue
        for plan in plans if isinstance(plans, list) else [plans]:
            for position, program in enumerate(_implementations(kind, engine, plan, request)):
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


def _implementations(
    kind: type[Program], engine: Engine, plan: Plan | Steps, request: Request
) -> Iterator[Program]:
    """One program, which moves on to the library's next choice between the steps."""
    with suppress(Unsupported), ExitStack() as cleanup:
        program = kind(engine, plan, request, cleanup)
        yield program
        while request.case.layer.has_algorithms:
            program.advance()
            yield program
