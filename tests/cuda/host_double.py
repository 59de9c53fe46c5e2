"""Building the host double, and the environment in which it stands in for two GPUs."""

import fcntl
import os
import subprocess
from pathlib import Path

from layermark.devices.native import override_variable
from tests.cuda import wheels
from tests.cuda.fake.cupy._machine import LIBRARY_VARIABLE

_HERE = Path(__file__).parent


def double_environment(tmp_path_factory):
    """The variables to add to a subprocess's environment. Skips the test if a wheel is absent."""
    folders = [_HERE / "fake", _HERE.parents[1] / "workflow", os.environ.get("PYTHONPATH")]
    search_path = os.pathsep.join(map(str, filter(None, folders)))
    return library_variables(tmp_path_factory) | {"PYTHONPATH": search_path}


def library_variables(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent  # the workers share one build
    library = folder / "libhostdouble.so"
    with (folder / "host-double.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            _build(library)
    names = (override_variable("cudnn"), override_variable("cublas"), LIBRARY_VARIABLE)
    return dict.fromkeys(names, str(library))


def _build(library):
    real = [wheels.cudnn_library(), wheels.cublas_library()]
    # As one unit, so that the large headers are read once.
    source = "".join(f'#include "{file}"\n' for file in sorted(_HERE.glob("double/*.cpp")))
    command = [
        *("g++", "-std=c++17", "-O1", "-shared", "-fPIC", "-fno-semantic-interposition"),
        # A definition that departs from NVIDIA's declaration would become an overload.
        *("-Wall", "-Werror=missing-declarations", "-Wno-deprecated-declarations"),
        *(f"-isystem{folder}" for folder in wheels.include_dirs()),
        *("-x", "c++", "-", "-x", "none", "-o", library),
        # Whatever the double does not define is then found in the real libraries.
        *("-Wl,--no-as-needed", *real, "-ldl", *(f"-Wl,-rpath,{file.parent}" for file in real)),
    ]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
