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
from layermark.core.errors import BadInput, Unavailable
from layermark.devices.native import override_variable
from layermark.measure.process import probe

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
def release_variables(backend: str, in_use: str | None = None) -> dict[str, str]:
    """The variables that give a plain backend a fetched release, unless the user names a library.

    `in_use` is the library that a results folder was begun on, which it must go on with. Without
    one, the release is the current one, or else the installed library with a warning.
    """
    kind = backend_type(backend)
    if not kind.releases or os.environ.get(variable := override_variable(kind.library_names[0])):
        return {}
    if in_use:
        version = kind.releases.version_at(Path(in_use))
        return {variable: str(fetch(kind.releases, version))} if version else {}
    if not (version := kind.releases.current):
        return {}
    try:
        variables = {variable: str(fetch(kind.releases, version))}
        probe(Contender(backend), kind.device_type.kind, variables)
    except (BadInput, Unavailable):
        _log.warning(
            f"{backend} {version} could not be fetched and loaded, so the installed, older one is "
            f'measured. To see why, name it: --backend "{backend} version={version}"'
        )
        return {}
    return variables
