"""What is measured: a backend with its library, interpreter, environment and options."""

import shlex
from dataclasses import dataclass
from functools import cached_property

from layermark.core.values import digest

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Contender:
    """`onednn version=3.13 threads=1` is a contender, and so is plain `onednn`."""

    backend: str
    label: str = ""  # from `name=`
    version: str = ""  # a release that is fetched into the user's cache
    library: str = ""
    python: str = ""
    env: Pairs = ()
    options: Pairs = ()  # values of axes, such as layout=nhwc, that beat the matrix's
    fingerprint: str = ""  # of the file that it names, so that a rebuild is measured again

    @cached_property
    def text(self) -> str:
        """The contender as `--backend` takes it."""
        keys = (
            *((key, getattr(self, key)) for key in ("version", "library", "python")),
            *((f"env.{name}", value) for name, value in self.env),
            *self.options,
            ("name", self.label),
        )
        words = (f"{key}={value}" for key, value in keys if value or key.startswith("env."))
        return shlex.join([self.backend, *words])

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
