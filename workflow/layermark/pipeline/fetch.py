"""Fetching a release of a library from conda-forge into the user's cache. No conda is needed."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from layermark.backends import backend_type
from layermark.backends.releases import Releases
from layermark.core.contender import Contender
from layermark.core.errors import BadInput
from layermark.devices.native import override_variable

_CHANNEL_VARIABLE = "LAYERMARK_CONDA_CHANNEL"
_INDEX_SECONDS = 30  # a firewall may drop a connection without refusing it
_log = logging.getLogger("layermark")


def fetch_versions(contenders: Iterable[Contender]) -> None:
    """Makes sure that each contender's `version=` is on this machine."""
    for contender in set(contenders):
        if contender.version and (releases := backend_type(contender.backend).releases):
            fetch(releases, contender.version)


def fetch(releases: Releases, version: str) -> Path:
    """The library's file. If it cannot be fetched, `BadInput` says what to download."""
    if found := releases.find(version):
        return found
    folder, named = releases.folder(version), f"{releases.package} {version}"
    _log.info("Fetching %s from conda-forge into %s", named, folder)
    try:
        _install(releases.spec(version), folder)
    except Exception as error:  # py-rattler's exceptions have no common base
        cause = " ".join(str(error).split())[:200] or "the channel did not answer"
        raise BadInput(
            f"{named} could not be fetched: {cause}\nOn a machine that is online, run "
            f"`micromamba create -p DIR -c conda-forge '{releases.spec(version)}'`, and copy DIR "
            f"to {folder} on this one. Or set {_CHANNEL_VARIABLE} to your site's mirror."
        ) from None
    if not (found := releases.find(version)):
        raise BadInput(f"{named} has no {releases.file}, so this backend cannot use it")
    return found


def _install(spec: str, folder: Path) -> None:
    import asyncio

    import rattler  # slow to import, and needed once

    async def install_into(prefix: Path) -> None:
        channel = os.environ.get(_CHANNEL_VARIABLE) or "conda-forge"
        solving = rattler.solve([channel], [spec], virtual_packages=rattler.VirtualPackage.detect())
        records = await asyncio.wait_for(solving, _INDEX_SECONDS)
        await rattler.install(records, prefix, show_progress=False)

    folder.parent.mkdir(parents=True, exist_ok=True)
    # The folder appears whole or not at all, whichever of several processes gets there first.
    with TemporaryDirectory(dir=folder.parent, prefix=".fetching-") as scratch:
        asyncio.run(install_into(prefix := Path(scratch, "prefix")))
        with suppress(OSError):
            prefix.rename(folder)


@cache
def current_release(backend: str) -> dict[str, str]:
    """The variables under which `auto` measures its backend's current release, if it can."""
    kind = backend_type(backend)
    if not (kind.releases and kind.releases.current):
        return {}
    if os.environ.get(variable := override_variable(kind.library_names[0])):
        return {}
    try:
        return {variable: str(fetch(kind.releases, kind.releases.current))}
    except BadInput:
        named = f"{backend} version={kind.releases.current}"
        _log.warning(
            "%s could not be fetched, so the installed, older %s is measured. To see why, run "
            '`layermark bench "softmax c=8" --backend "%s"`.',
            *(named, backend, named),
        )
        return {}


def release_in_use(backend: str, path: str) -> dict[str, str]:
    """The variables under which a folder goes on with `path`, if that is a fetched release."""
    kind = backend_type(backend)
    variable = override_variable(kind.library_names[0])
    version = kind.releases and kind.releases.version_at(Path(path))
    if not (kind.releases and version) or os.environ.get(variable):
        return {}
    return {variable: str(fetch(kind.releases, version))}
