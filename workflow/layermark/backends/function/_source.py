"""Running a kernel's file, and showing its exceptions without Layermark's own frames."""

import hashlib
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from layermark.core.contender import Contender
from layermark.core.errors import BadInput, Place
from layermark.core.values import shorten, suggestion

_PACKAGE = str(Path(__file__).parents[2])


def load_function(contender: Contender) -> Callable[..., Any]:
    path, place = Path(contender.source), Place(contender.kernel_file)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}", Place(str(path))) from None
    if not hashlib.sha256(content).hexdigest().startswith(contender.fingerprint):
        raise BadInput("was edited during the run, whose rounds would differ; run again", place)
    spec = spec_from_file_location(f"kernel_{contender.fingerprint}", path)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.append(str(path.parent))  # last, or a neighbour named torch.py would hide PyTorch
    try:
        # Not by the loader, whose cached bytecode misses an edit made within the same second.
        exec(compile(content, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in _own_frames(error) if frame.filename == str(path)]
        place = Place(place.source, lines[-1] if lines else None)
        raise BadInput(f"cannot be imported: {_headline(error)}", place) from None
    name = contender.kernel_name
    if not callable(function := getattr(module, name, None)):
        own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == spec.name]
        hint = f"; {suggestion(name, own)}" if own else ""
        raise BadInput(f"has no function {shorten(name)}{hint}", place)
    found: Callable[..., Any] = function
    return found


def describe_exception(error: BaseException) -> tuple[str, str]:
    """A line for the row, and the traceback from the kernel's first frame on."""
    frames = _own_frames(error)
    whole = traceback.TracebackException.from_exception(error)
    whole.stack = traceback.StackSummary.from_list(frames)
    in_file = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f" ({Path(in_file[-1].filename).name}, line {in_file[-1].lineno})" if frames else ""
    return _headline(error) + where, "".join(whole.format())


def _own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(_PACKAGE)]


def _headline(error: BaseException) -> str:
    return ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
