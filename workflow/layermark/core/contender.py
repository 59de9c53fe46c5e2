"""What is measured: a backend with its library, interpreter, environment and options."""

import shlex
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from layermark.core.values import digest

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Contender:
    """`onednn version=3.13 threads=1` is a contender, and so are `onednn` and `mine.py:softmax`."""

    backend: str
    label: str = ""  # from `name=`
    version: str = ""  # a release that is fetched into the user's cache
    library: str = ""
    python: str = ""
    env: Pairs = ()
    options: Pairs = ()  # values of axes, such as layout=nhwc, that beat the matrix's
    fingerprint: str = ""  # of the file that it names, so that a rebuild is measured again
    kernel: str = ""  # a user's function, as it was typed: mine.py:softmax
    source: str = field(default="", compare=False)  # where that file is; a study may move
    arrays: str = ""  # the library of the kernel's arrays, if `arrays=` or its annotation names one
    says_arrays: bool = False
    layer: str = ""  # the one layer type that the kernel is for

    @property
    def kernel_file(self) -> str:
        return self.kernel.rpartition(":")[0]

    @property
    def kernel_name(self) -> str:
        return self.kernel.rpartition(":")[2]

    @cached_property
    def text(self) -> str:
        """The contender as it was typed, in a standard spelling."""
        return self._spelled(self.kernel or self.backend)

    @property
    def flag(self) -> str:
        """As `--backend` takes it in the working folder, which may not be the config's."""
        if self.kernel and Path(self.kernel_file).absolute() != Path(self.source):
            return self._spelled(f"{self.source}:{self.kernel_name}")
        return self.text

    def _spelled(self, first: str) -> str:
        keys = (
            *((key, getattr(self, key)) for key in ("version", "library", "python", "layer")),
            ("arrays", self.arrays * self.says_arrays),
            *((f"env.{name}", value) for name, value in self.env),
            *self.options,
            ("name", self.label),
        )
        words = (f"{key}={value}" for key, value in keys if value or key.startswith("env."))
        return shlex.join([first, *words])

    @property
    def name(self) -> str:
        return self.label or self.text

    @cached_property
    def id(self) -> str:
        """Safe in a file's name. That of a plain backend is the backend's name."""
        if self.text == self.backend:
            return self.backend
        return f"{self.backend}-{digest(self.text, self.fingerprint)}"

    def __hash__(self) -> int:
        return hash(self.id)
