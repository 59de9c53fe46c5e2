"""Tables for the manual."""

from collections.abc import Iterable, Sequence


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)


def print_goals(*goals: tuple[str, str, str, bool]) -> None:
    """Each has what is judged, its goal, the figure, and whether that meets the goal."""
    rows = ((*texts, "met" if holds else "missed") for *texts, holds in goals)
    print_table(("What", "Goal", "Measured", "Verdict"), rows)
