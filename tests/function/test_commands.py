"""Kernels and other packages' backends through the real commands and the API."""

import json
import shlex
import textwrap

import numpy as np
import pytest

from layermark import api
from layermark.pipeline.shapes import Shapes
from tests.function.loading import written
from tests.study import rows_of

LAYER = "softmax n=8 c=100"
TROUBLE = """
    import os, time
    print("printed on import")

    def kernel(x, c):
        print("printed in a call")
        if c == 3:
            raise ValueError("planted")
        if c == 4:
            os.abort()
        time.sleep(600 * (c == 5))
        return x.copy()
"""


@pytest.fixture
def shell(study):
    """Without the faults that the workflow's tests plant in backends."""
    study.environment["PYTHONPATH"] = study.environment["PYTHONPATH"].partition(":")[2]
    return study


def test_a_starter_races_and_its_folder_opens_without_it(shell):
    shell.layermark("init", "--kernel", "softmax")
    rivals = ("--with", "numpy", "--with", "softmax.py:softmax", "--threads", 1, "--rounds", 2)
    output, _ = shell.layermark(
        "race", LAYER, *rivals, "--mode", "forward", "--csv", "--out", "out"
    )
    assert {row["contender"] for row in rows_of(output)} == {"softmax.py:softmax"}
    rows = rows_of((shell.folder / "out/results.csv").read_text())
    assert [(row["backend"], row["status"]) for row in rows] == [
        ("numpy", "ok"),
        ("function", "ok"),
    ]
    assert rows[0]["pairing"] == rows[1]["pairing"] != ""
    (shell.folder / "softmax.py").write_text("open('ran', 'w')")
    assert "Python call" in shell.layermark("show", "out")[0]
    assert not (shell.folder / "ran").exists()


def test_an_exception_a_crash_and_a_hang_are_rows(shell):
    layers, kernel = (f"bypass n=1 c={c}" for c in range(2, 6)), written(shell.folder, TROUBLE)
    flags = ("--backend", kernel, "--mode", "forward", "--rounds", 1, "--timeout", 2, "--csv")
    output, errors = shell.layermark("bench", *layers, *flags, status=1)
    assert [row["status"] for row in rows_of(output)] == ["ok", "error", "crashed", "timeout"]
    assert "printed" not in output
    assert all(words in errors for words in ("printed on import", 'raise ValueError("planted")'))


def test_a_file_that_fails_to_import_ends_with_status_2(shell):
    kernel = written(shell.folder, "import absent")
    assert "line 2: cannot be" in shell.layermark("bench", LAYER, "--backend", kernel, status=2)[1]


def test_an_edit_measures_the_kernel_again_and_nothing_else(shell):
    shell.configure(backends=["numpy", "mine.py:kernel"], layers=[{"type": "bypass", "c": 3}])
    times = []
    for body in ("x.copy()", "x + 0"):
        written(shell.folder / "config", f"def kernel(x): return {body}")
        shell.tabulate()
        times.append({row["contender"]: row["measured_at"] for row in shell.rows()})
    assert list(times[1]) == ["numpy", "mine.py:kernel"]
    assert [times[0][name] == times[1][name] for name in times[1]] == [True, False]
    stacks = json.loads((shell.results / "machine.json").read_text())["stacks"]
    assert len(stacks) == 2
    assert "/config/mine.py:kernel" in shell.rows()[1]["repro"]


def test_check_shrinks_a_failure_to_a_command_that_shows_it(shell):
    source = "def kernel(x, y): y[:, :32] = x[:, :32]"
    arguments = written(shell.folder, source), "bypass n=2 c=8", "--mode", "forward"
    output, _ = shell.layermark("check", *arguments, status=1)
    command = shlex.split(output.splitlines()[-1])
    assert command[:3] == ["layermark", "bench", "bypass n=1 c=33 h=1 w=1"]
    assert "a tail is not written" in shell.layermark(*command[1:], status=1)[0].replace("\n", " ")


def test_check_passes_a_right_kernel_and_refuses_to_pass_an_idle_one(shell):
    arguments = "bypass n=2 c=8", "--mode", "forward", "--trials", 3
    kernel = written(shell.folder, "def kernel(x): return x.copy()")
    assert "No failure in" in shell.layermark("check", kernel, *arguments)[0]
    kernel = written(shell.folder, "def kernel(dy): return dy.copy()")
    assert "nothing was checked" in shell.layermark("check", kernel, *arguments, status=2)[1]


def test_check_varies_only_what_the_kernel_can_see():
    shapes = Shapes.around("convolution", {"x", "w", "stride"}.__contains__)
    layers = list(filter(None, map(shapes.layer, shapes.candidates(0, 40))))
    keys = {key for layer in layers for key in layer.settings()}
    assert {"stride_h", "stride_w"} < keys
    assert not {"pad_h", "groups", "bias", "d"} & keys
    assert all(layer.stride_h == layer.stride_w for layer in layers)
    assert {1, 13, 65} < {layer.num_output for layer in layers}
    assert layers == list(filter(None, map(shapes.layer, shapes.candidates(0, 40))))


def test_the_api_takes_closures_and_lambdas():
    floor = np.float32(0)

    def relu(x):
        return np.maximum(x, floor)

    table = api.bench("activation c=9", backend=[relu, lambda x: x + 1], mode="forward", rounds=1)
    assert list(zip(table["contender"], table["status"], strict=True)) == [
        ("relu", "ok"),
        ("lambda", "wrong"),
    ]
    assert set(table["backend"]) == {"function"}


def test_another_package_adds_a_backend(shell):
    source = """
        from layermark.backends.numpy import NumPy
        from layermark.core.errors import Unsupported

        class Mine(NumPy):
            def prepare(self, request):
                if request.case.layer.kind != "softmax":
                    raise Unsupported("only softmax")
                return super().prepare(request)
    """
    (info := shell.folder / "site/acme-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    entries = "[layermark.backends]\nacme = acme:Mine\nbroken = absent:Mine\nnumpy = absent:Mine\n"
    (info / "entry_points.txt").write_text(entries)
    (info.parent / "acme.py").write_text(textwrap.dedent(source))
    shell.add_variables(PYTHONPATH=info.parent)
    flags = ("--backend", "acme,broken,numpy", "--mode", "forward", "--rounds", 1, "--csv")
    rows = rows_of(shell.layermark("bench", LAYER, *flags, status=1)[0])
    assert [row["status"] for row in rows] == ["ok", "unavailable", "ok"]
    assert "absent:Mine cannot be imported" in rows[1]["reason"]
