"""Long lists of layers, folded by the module that their names give, such as `encoder.layer.*`."""

import re
from collections.abc import Iterable, Sequence

_Path = tuple[str, ...]
_DOMINANT = 0.8  # a module with more of the layers than this is opened, since it would say nothing


def modules_of(names: Iterable[str]) -> dict[str, str]:
    """Each name's module: `/dec/ups.0/Conv` is in `dec`. Numbers become `*`, so repeats fold."""
    paths = {name: _path(name) for name in names}
    modules = _fold(list(paths.values()), 0, len(paths))
    return {name: ".".join(modules[path]) or name for name, path in paths.items()}


def _path(name: str) -> _Path:
    numberless = re.sub(r"\d+", "*", name)
    return tuple(filter(None, re.split(r"[/.]", numberless)))


def _fold(paths: Sequence[_Path], depth: int, total: int) -> dict[_Path, _Path]:
    groups: dict[_Path, list[_Path]] = {}
    for path in paths:
        groups.setdefault(path[: depth + 1], []).append(path)
    modules: dict[_Path, _Path] = {}
    for head, own in groups.items():
        if len(own) > _DOMINANT * total and len(set(own)) > 1:
            modules |= _fold(own, depth + 1, total)
        else:
            columns = enumerate(zip(*own, strict=False))
            shared = next((at for at, words in columns if len(set(words)) > 1), None)
            modules |= dict.fromkeys(own, min(own, key=len)[:shared] or head)
    return modules
