"""Where a numbered release of a vendor's library comes from, and where it is kept."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Releases:
    """How `version=` finds a backend's library. Fetching is `pipeline/fetch.py`'s job."""

    package: str  # on conda-forge
    file: str  # within the package
    build: str = "*"
    current: str = ""  # the version that the backend `auto` measures, if it can be fetched
    wheels: Mapping[str, str] = field(default_factory=dict)  # by version: the vendor's own wheel

    def folder(self, version: str) -> Path:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        return cache / "layermark" / f"{self.package}-{version}-{os.uname().machine}"

    def version_at(self, file: Path) -> str | None:
        """The version that was asked for, if `file` lies in some user's cache."""
        found = re.search(rf"/{self.package}-([\d.]+)-{os.uname().machine}/lib/", str(file))
        return found[1] if found else None

    def spec(self, version: str) -> str:
        return f"{self.package} {version}.* {self.build}"

    def find(self, version: str) -> Path | None:
        """The library's file, if that release is in the cache or its wheel is installed."""
        if (cached := self.folder(version) / self.file).exists():
            return cached
        if version not in self.wheels:
            return None
        from importlib.metadata import distributions  # slow to import, and workers need none

        name, _, number = self.wheels[version].partition("==")
        wheels = (wheel for wheel in distributions(name=name) if wheel.version == number)
        files = (Path(file.locate()) for wheel in wheels for file in wheel.files or ())
        return next((file.resolve() for file in files if file.name == Path(self.file).name), None)
