"""The wheels that a GPU host with no network needs. This file imports only the standard library.

    python -m benchmarks.gpu_check.wheels download wheels 3.12.3  # on a machine with a network
    python -m benchmarks.gpu_check.wheels install wheels SITE     # on the host

The host must have PyTorch for CUDA, which brings cuDNN and Triton, and CuPy, pandas, SciPy and
Matplotlib. Together those are too large to carry.
"""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]

_ON_THE_HOST = ("matplotlib", "ml-dtypes", "numpy", "pandas", "scipy")
# These serve the CPU's backends, fetching a library and reading models. The check does none of it.
_NOT_NEEDED = ("onednn-cpu-gomp", "py-rattler", "huggingface-hub", "onnx", "onnxruntime")
_FROM_EXTRAS = ("nvidia-cudnn-frontend", "nvidia-ml-py", "pytest", "hypothesis")
_SOURCE_ONLY = "connection-pool"  # Snakemake needs it, and it has no published wheel
_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64")


def _name(text: str) -> str:
    """Of a distribution, from a requirement or the name of a wheel's file without its version."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text)[0]).lower()


def requirements() -> list[str]:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    return [
        *(r for r in project["dependencies"] if _name(r) not in (*_ON_THE_HOST, *_NOT_NEEDED)),
        *(r for r in (*extras["cuda13"], *extras["test"]) if _name(r) in _FROM_EXTRAS),
    ]


def _pip(*arguments: str | Path) -> None:
    if status := subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments]).returncode:
        sys.exit(status)


def download(folder: Path, python_version: str) -> None:
    for stale in folder.glob("*.whl"):  # two versions of one package would stop the install
        stale.unlink()
    pins = ("--constraint", CHECKOUT / "envs/constraints.txt")
    _pip("wheel", "--no-deps", *pins, "--wheel-dir", folder, _SOURCE_ONLY)
    _pip(
        *("download", *pins, "--dest", folder, "--find-links", folder, "--only-binary=:all:"),
        *(f"--python-version={python_version}", *(f"--platform={each}" for each in _PLATFORMS)),
        *requirements(),
    )
    sizes = [wheel.stat().st_size for wheel in folder.glob("*.whl")]
    print(f"{len(sizes)} wheels of {sum(sizes) / 2**20:.0f} MiB in all are in {folder}")


def install(folder: Path, site: Path) -> None:
    """All of them, since their versions were resolved together. The host's own stay untouched."""
    present = {_name(each.name) for each in distributions() if each.name}
    if absent := [name for name in _ON_THE_HOST if name not in present]:
        sys.exit(f"{sys.executable} lacks {', '.join(absent)}. Name another Python with PYTHON=")
    shutil.rmtree(site, ignore_errors=True)
    offline = ("--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check")
    _pip("install", *offline, "--target", site, *sorted(folder.glob("*.whl")))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["download", folder, version]:
            download(Path(folder), version)
        case ["install", folder, site]:
            install(Path(folder), Path(site))
        case _:
            sys.exit(__doc__)
