"""layermark plot"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from layermark.cli._terminal import listed, tell
from layermark.config.yaml_nodes import Node
from layermark.core.errors import BadInput, Place, reported_at, writing_to
from layermark.core.values import shorten
from layermark.store import locks

_TABLES = ("results", "ceilings", "workloads", "counters", "race", "comparison", "advice")


def _flag(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


Text = str | None
Texts = list[str] | None


def plot(
    results: Annotated[
        list[Path],
        typer.Argument(metavar="RESULTS...", help="Results folders, or tables from bench --csv."),
    ],
    out: Annotated[
        list[Path], _flag("FILE", "A .pdf, .svg, .png, .csv, .tex or .txt file. Can repeat.")
    ],
    x: Annotated[Text, _flag("COLUMN", "A column or a layer's key: num_output.", "--x")] = None,
    y: Annotated[Text, _flag("COLUMN", "Such as median_us, tflops or speedup.", "--y")] = None,
    series: Annotated[Texts, _flag("COLUMN", "Draw a series for each of its values.")] = None,
    panel: Annotated[Texts, _flag("COLUMN", "Draw a panel for each of its values.")] = None,
    log: Annotated[Texts, _flag("AXIS", "Make an axis logarithmic: x, y or x,y.")] = None,
    kind: Annotated[
        str, _flag("TYPE", "A ready-made figure or table, such as roofline.", "--type")
    ] = "plot",
    only: Annotated[
        Texts, _flag("COLUMN=VALUES", "Keep only these rows: mode=forward, n=1,16. Can repeat.")
    ] = None,
    over: Annotated[Text, _flag("NAME", "What speed-ups are over, if not the first.")] = None,
    title: Annotated[Text, _flag("TEXT", "A title above the figure.")] = None,
    x_label: Annotated[Text, _flag("TEXT", "The label of the x axis.")] = None,
    y_label: Annotated[Text, _flag("TEXT", "The label of the y axis.")] = None,
    rename: Annotated[
        Texts, _flag("OLD=NEW", "Rename a series, panel, contender or folder. Can repeat.")
    ] = None,
    width: Annotated[str, _flag("INCHES", "Or single (3.3), or double (7).")] = "double",
) -> None:
    """Draw one figure from results: any column against another, or a ready-made type."""
    from layermark.report.paper import file_name, read_order  # matplotlib is slow to import
    from layermark.report.style import paper_style

    keys = {"type": kind, "x": x, "y": y, "over": over, "width": width}
    keys |= {"title": title, "x_label": x_label, "y_label": y_label}
    lists = listed(series=series, panel=panel, log=log)
    pairs = {"only": _filters(only or ()), "rename": _renames(rename or ())}
    given = {key: value for key, value in {**keys, **lists, **pairs}.items() if value}
    entry = Node.parse(yaml.safe_dump(given), "plot", has_lines=False)
    with locks.host(alone=False, on_wait=lambda: tell("waiting for a measurement")), paper_style():
        order = read_order(entry, results)
        item, name = order.report_item, order.name
        for path in out:
            with reported_at(Place(str(path))):
                _check_out(path, item.extensions, results)
                name = file_name(path.stem) if _extension(path) == "tex" else name
        out = [*out, *(_pdfs_to_include(out) if "pdf" in item.extensions else ())]
        files = item.files(name, order.options, set(map(_extension, out)))
    for path in dict.fromkeys(out):
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[_extension(path)])
    print(item.caption)


def _pdfs_to_include(out: Sequence[Path]) -> list[Path]:
    """A figure's LaTeX file does not compile without the PDF of its name."""
    return [path.with_suffix(".pdf") for path in out if _extension(path) == "tex"]


def _filters(flags: Sequence[str]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for flag in flags:
        column, _, values = flag.partition("=")
        if not (column and values):
            raise BadInput(f"--only takes COLUMN=VALUE, such as mode=forward, not {shorten(flag)}")
        filters.setdefault(column.strip(), []).extend(map(str.strip, values.split(",")))
    return filters


def _renames(flags: Sequence[str]) -> dict[str, str]:
    """At the last equals sign, since a contender's name may have one: `onednn version=3.13`."""
    pairs = [flag.rpartition("=") for flag in flags]
    for flag, (old, _, new) in zip(flags, pairs, strict=True):
        if not (old and new):
            raise BadInput(f"--rename takes OLD=NEW, not {shorten(flag)}")
    return {old.strip(): new for old, _, new in pairs}


def _extension(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _check_out(path: Path, extensions: Sequence[str], results: Sequence[Path]) -> None:
    if _extension(path) not in extensions:
        raise BadInput(f"this can be written as {', '.join(f'.{each}' for each in extensions)}")
    is_table = path.name in [f"{name}.csv" for name in _TABLES]
    is_input = path.resolve() in [each.resolve() for each in results]
    if is_input or (is_table and path.with_name("machine.json").exists()):
        raise BadInput("is part of the results; name another file")
