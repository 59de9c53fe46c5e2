"""`python -m tests.miopen.debian FOLDER [PYTEST ARGS]`: the tests marked `rocm`.

MIOpen and rocBLAS from Debian's unstable suite are unpacked into FOLDER, once, and nothing is
installed. They need that suite's C library, so Python is started by its loader.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT_VARIABLE, MIRROR_VARIABLE = "LAYERMARK_TEST_ROCM", "LAYERMARK_DEBIAN_MIRROR"
LIBRARIES = "usr/lib/x86_64-linux-gnu"

_HEADERS = ("libmiopen-dev", "librocblas-dev", "libamdhip64-dev")
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_GPU_CODE = f"./{LIBRARIES}/rocblas"  # 4 GB


def hip_options(root):
    return ["-D__HIP_PLATFORM_AMD__", f"-isystem{root}/usr/include"]


def _mirror():
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    known = subprocess.check_output(command, text=True).split()
    debian = (each for each in known if each.endswith("/debian/"))
    return os.environ.get(MIRROR_VARIABLE) or next(debian, None)


def _download(folder, mirror):
    for name in ("lists/partial", "archives/partial", "empty"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} unstable main\n")
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "empty",
        "State": "",
        "State::Status": "status",
        "Cache": "",
    }
    # The system's hooks would tidy and refresh the system's own caches.
    hooks = folder / "no-hooks.conf"
    hooks.write_text("#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n")
    apt = ["apt-get", "-qq", f"--config-file={hooks}"]
    apt += [f"-oDir::{key}={folder / name}" for key, name in places.items()]
    for words in (
        ["update"],
        ["install", "--download-only", "--no-install-recommends", "libmiopen1"],
        ["download", *_HEADERS],
    ):
        subprocess.run([*apt, *words], cwd=folder / "archives", check=True)
    return sorted(folder.glob("archives/*.deb"))


def _unpack(package, root):
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as deb:
        tar = ["tar", "--extract", "--directory", root, "--exclude", _GPU_CODE]
        subprocess.run(tar, stdin=deb.stdout, check=True)


def main(folder, *arguments):
    if platform.machine() != "x86_64" or not shutil.which("apt-get"):
        sys.exit("These tests need Debian's apt on x86-64")
    folder = Path(folder).resolve()
    if not (root := folder / "root").exists():
        if not (mirror := _mirror()):
            sys.exit(f"apt knows no mirror of Debian: name one in {MIRROR_VARIABLE}")
        (partial := folder / "apt/root").mkdir(parents=True, exist_ok=True)
        for package in _download(folder / "apt", mirror):
            _unpack(package, partial)
        partial.rename(root)
        shutil.rmtree(folder / "apt")
    loader = root / LIBRARIES / "ld-linux-x86-64.so.2"
    command = [loader, "--library-path", root / LIBRARIES, sys.executable, "-m", "pytest"]
    command += ["-m", "rocm", "--no-skips", Path(__file__).parent, *arguments]
    os.execve(loader, command, os.environ | {ROOT_VARIABLE: str(root)})


if __name__ == "__main__":
    main(*sys.argv[1:])
