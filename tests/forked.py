"""`layermark` or `snakemake` in a fork of a process that has imported both, and matplotlib.

Those imports are half of a small study's time. The tests of installs and of Slurm start afresh.
"""

import multiprocessing
import os
import runpy
import signal
import sys
from tempfile import NamedTemporaryFile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


def _main(module, arguments, folder, environment, files):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), stream)
    sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)
    sys.argv[1:], sys.dont_write_bytecode = arguments, False
    runpy.run_module(module, run_name="__main__")


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, module, arguments, folder, environment):
        self._files = [NamedTemporaryFile("r") for _ in range(2)]  # noqa: SIM115
        given = (module, arguments, folder, environment, [file.name for file in self._files])
        self._process = _CONTEXT.Process(target=_main, args=given)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def communicate(self, timeout):
        self._process.join(timeout)
        self.kill()
        return tuple(file.read() for file in self._files)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.join()
