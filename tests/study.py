"""A folder with a config, in which the real commands are run as a user would run them."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

from tests.forked import Forked

CHECKOUT = Path(__file__).parents[1]
_PLANTED = CHECKOUT / "tests/workflow/planted"  # which changes only the workers
_LAYERMARK = (sys.executable, "-m", "layermark")
_READ_AT_START = ("PYTHON", "LC_", "LANG", "LD_PRELOAD")


class StudyFolder:
    def __init__(self, folder):
        folder.joinpath("config").mkdir(parents=True, exist_ok=True)
        self.folder, self.results = folder, folder / "results/local"
        self.environment = dict(os.environ)
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # a study starts many interpreters
        self.command = list(_LAYERMARK)
        self.add_variables(PYTHONPATH=f"{_PLANTED}:{CHECKOUT}/workflow")
        self.plant({})

    def add_variables(self, **variables):
        """A search path is extended, at its front."""
        for name, value in variables.items():
            rest = self.environment.get(name) if name.endswith("PATH") else None
            self.environment[name] = f"{value}:{rest}" if rest else str(value)

    def add_program(self, name, script):
        path = self.folder / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        self.add_variables(PATH=path.parent)

    def configure(self, channels=(2, 3), **keys):
        """By default, a tiny softmax for each of `channels`."""
        layers = [{"type": "softmax", "c": list(channels)}]
        config = {"backends": "numpy", "modes": "forward", "rounds": 1, "layers": layers} | keys
        (self.folder / "config/config.yaml").write_text(yaml.safe_dump(config))

    def plant(self, faults):
        (self.folder / "faults.json").write_text(json.dumps(faults))

    def _can_fork(self):
        """Not with a variable or a `sitecustomize` that counts only as a process starts."""
        changed = {name for name, _ in self.environment.items() - os.environ.items()}
        at_start = any(name.startswith(_READ_AT_START) for name in changed - {"PYTHONPATH"})
        folders = map(Path, self.environment.get("PYTHONPATH", "").split(os.pathsep))
        hooks = {folder for folder in folders if (folder / "sitecustomize.py").exists()}
        is_module = self.command[:2] == [sys.executable, "-m"]
        return is_module and not at_start and hooks == {_PLANTED}

    def start(self, *arguments, with_pipes=True):
        """A fork has no pipes to read while it runs. `run` is forked wherever it can be."""
        if self._can_fork() and (arguments[:1] == ("run",) or not with_pipes):
            module, *words = map(str, (*self.command[2:], *arguments))
            return Forked(module, words, self.folder, self.environment)
        return subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def layermark(self, *arguments, status=0):
        """Standard output and standard error."""
        (self.folder / "events.jsonl").unlink(missing_ok=True)
        process = self.start(*arguments, with_pipes=False)
        output, errors = process.communicate(timeout=280)
        assert process.returncode == status, output + errors
        assert "Traceback" not in errors or "planted" in errors, errors
        return output, errors

    def run(self, *arguments, status=0):
        return "".join(self.layermark("run", *arguments, status=status))

    def tabulate(self, *arguments, status=0):
        """A run that ends with the table: it draws no report, and no failed case fails it."""
        table = self.results.relative_to(self.folder) / "results.csv"
        return self.run(table, *arguments, status=status)

    def events(self):
        log = self.folder / "events.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []  # one may be under way
        return list(map(json.loads, lines))

    def measured(self):
        """The input shape of each round that the last command began."""
        return sorted(e["case"].split("-")[1] for e in self.events() if e["event"] == "begin")

    def rows(self):
        return rows_of((self.results / "results.csv").read_text())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))
