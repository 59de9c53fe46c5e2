"""What a worker is told about a whole model and a change to it, and what it gives back."""

import json
import logging
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import astuple, dataclass
from io import StringIO
from pathlib import Path
from typing import NamedTuple, Self

from layermark.core.contender import Pairs
from layermark.core.errors import BadInput, Unsupported
from layermark.core.tensors import Array
from layermark.runtimes import Model, OnnxModel, TorchModel

_NO_MEMORY = re.compile("out of memory|(can't|failed to) allocate memory", re.IGNORECASE)


@dataclass(frozen=True)
class Recipe:
    """A change as Python statements. The worker executes the very text that the user is shown."""

    once: tuple[str, ...] = ()
    each_call: tuple[str, ...] = ()  # conversions of the inputs, which are timed with the model
    examples: int = 1  # how many times the original batch one call takes
    converts: tuple[str, ...] = ()  # these come first, and write a new file that all rounds share

    def __add__(self, other: "Recipe") -> "Recipe":
        statements = self.once + other.once, self.each_call + other.each_call
        return Recipe(*statements, self.examples * other.examples, self.converts + other.converts)

    def __str__(self) -> str:
        return "; ".join([*self.converts, *self.once, *self.each_call])

    def as_options(self) -> Pairs:
        """For a contender."""
        return (("recipe", json.dumps(astuple(self))),)

    @classmethod
    def from_options(cls, options: Pairs) -> Self:
        once, each_call, examples, converts = json.loads(dict(options)["recipe"])
        return cls(tuple(once), tuple(each_call), examples, tuple(converts))


class ProfileEntry(NamedTuple):
    """An operator in the runtime's own profile."""

    operator: str
    nodes: tuple[tuple[str, str], ...]  # what it stands for, as in `SourceLayer.nodes`


Profile = dict[ProfileEntry, float]  # microseconds in one call of the model
WHOLE_CALL = ProfileEntry("", ())  # the profiled call itself, with the gaps between its operators


class ModelInput(NamedTuple):
    name: str  # of the variable that holds it in a recipe
    dtype: str
    batch: int  # its first size; 0 if it has no batch


class RunningModel(ABC):
    """A model in its runtime, with a recipe applied, and called once."""

    inputs: list[ModelInput]
    outputs: list[Array]  # of that first call
    has_tf32: bool = False  # its device has tf32, which PyTorch's convolutions use by default

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def synchronise(self) -> None:
        """Waits for the work that `run` has queued on a card."""

    @abstractmethod
    def profiles(self, calls: int) -> list[Profile]:
        """Each has the entry `WHOLE_CALL` too."""


def model_to_json(model: Model) -> str:
    return json.dumps(vars(model), default=lambda path: str(path.absolute()))


def onnx_from_json(text: str) -> OnnxModel:
    own = json.loads(text)
    inputs = Path(own["inputs"]) if own["inputs"] else None
    return OnnxModel(Path(own["path"]), own["dims"], tuple(own["batch_names"]), inputs)


def torch_from_json(text: str) -> TorchModel:
    own = json.loads(text)
    return TorchModel(Path(own["path"]), own["function"], own["dims"])


@contextmanager
def preparing() -> Iterator[None]:
    """Silences the set-up that every round repeats. A model that fails it is `Unsupported`."""
    logging.disable(logging.WARNING)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            yield
    except (Unsupported, MemoryError):
        raise
    except BadInput as error:
        raise Unsupported(str(error)) from None
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0][:300]
        if _NO_MEMORY.search(first_line):
            raise MemoryError(first_line) from None
        raise Unsupported(f"{type(error).__name__}: {first_line}") from None
    finally:
        logging.disable(logging.NOTSET)
