"""Making a contender of a function object, from a script, a test or a notebook.

Kernels run in workers, and a worker loads a file. So the function is pickled with its code, its
closure and the globals that it uses, into a file that lasts as long as this process.
"""

import hashlib
import inspect
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle

from layermark.backends import FUNCTION
from layermark.backends.function.signature import Signature
from layermark.core.contender import Contender
from layermark.core.errors import BadInput

_LOADER = """import pickle
import sys

sys.path += {paths!r}
{name} = pickle.loads({pickled!r})
"""


def contender_of(function: Callable[..., Any]) -> str:
    """The text that `--backend` would take. The contender is named after the function."""
    inner = function.func if isinstance(function, partial) else function
    label = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    name = label if label.isidentifier() and label != "lambda" else "kernel"
    paths = [str(Path(path).absolute()) for path in sys.path]  # for the modules that it imports
    text = _LOADER.format(paths=paths, name=name, pickled=_pickled(function, inner, label))
    file = Path(_folder().name) / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.py"
    file.write_text(text, encoding="utf-8")
    arrays = Signature.of(function, Contender(FUNCTION, kernel=label)).arrays
    return shlex.join([f"{file}:{name}", f"arrays={arrays}", f"name={label}"])


@cache
def _folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="layermark-kernels-")


def _pickled(function: Callable[..., Any], inner: Callable[..., Any], label: str) -> bytes:
    """By value, since a worker may be unable to import the module, or may find it edited."""
    module = inspect.getmodule(inner)
    with ExitStack() as cleanup:
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return bytes(cloudpickle.dumps(function))
        except Exception as error:
            raise BadInput(
                f"{label} cannot be sent to a worker process: {error}. Create that object inside "
                f'the function, or save the kernel in a file and pass "FILE.py:{label}"'
            ) from None
