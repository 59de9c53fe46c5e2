"""The environment variables under which a contender's worker runs."""

import os
from collections.abc import Mapping

from layermark.backends import NAMES, backend_type
from layermark.core.contender import Contender
from layermark.core.errors import Unavailable
from layermark.devices.host import CORES_VARIABLE, allowed_cores
from layermark.devices.native import override_variable

PRELOAD_VARIABLE = "LAYERMARK_WORKER_PRELOAD"  # launch.py reads it
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_RUNTIME_TUNING = (
    *("OMP_PROC_BIND", "OMP_PLACES", "OMP_WAIT_POLICY", "GOMP_", "KMP_", "GLIBC_TUNABLES"),
)


def worker_environment(
    contender: Contender, threads: int | None, variables: Mapping[str, str]
) -> dict[str, str]:
    """`variables` are a config's, which the contender's own beat. Raises `Unavailable`."""
    backend = backend_type(contender.backend)
    environment = {**os.environ, **variables}
    environment |= dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
    environment[CORES_VARIABLE] = " ".join(map(str, allowed_cores()))
    if contender.backend != "numpy" and not (
        contender.kernel and contender.arrays in ("", "numpy")
    ):
        # The reference's BLAS threads would otherwise spin on into the next case's timing.
        environment["OPENBLAS_THREAD_TIMEOUT"] = "4"
    environment |= {**backend.variables_of(contender), "CUPY_TF32": "0", "OMP_DYNAMIC": "false"}
    environment |= dict(contender.env)
    if backend.library_names:
        variable = override_variable(backend.library_names[0])
        if library := _library_of(contender) or environment.get(variable):
            environment |= {variable: library, PRELOAD_VARIABLE: library}
    return environment


def _library_of(contender: Contender) -> str:
    releases = backend_type(contender.backend).releases
    if not (contender.version and releases):
        return contender.library
    if not (found := releases.find(contender.version)):
        raise Unavailable(
            f"{releases.folder(contender.version)} is not on this machine. Set XDG_CACHE_HOME to "
            "a folder that the login node and the compute nodes share"
        )
    return str(found)


def tuning_variables(contender: Contender, environment: Mapping[str, str]) -> dict[str, str]:
    """Those that can change a time, and so are recorded with the results."""
    vendors = (prefix for name in NAMES for prefix in backend_type(name).variable_prefixes)
    prefixes = (*_RUNTIME_TUNING, *vendors)
    found = {name: value for name, value in environment.items() if name.startswith(prefixes)}
    return found | dict(contender.env)
