"""The faults for which convolutions are refused are real. Races between threads are left out."""

import faulthandler
import multiprocessing
import resource
import signal
import sys

import pytest

from layermark.backends.libxsmm._faults import Faults
from layermark.core.result import Status
from tests.in_process import measure

WRONG = 3  # as an exit status
FORWARD, DATA, WEIGHTS = "forward", "backward_data", "backward_weights"
# Words of the reason: the pass, the form, and a layer. Its channels are 4 unless it says otherwise.
FAULTS = {
    "a padded 1x1 kernel": (FORWARD, "halo", "h=4 w=5 kernel_size=1 pad=1"),
    "padding on one axis": (FORWARD, "blocked", "h=4 w=5 kernel_size=3 pad_w=1"),
    "so many taps": (FORWARD, "blocked", "h=1 w=1 kernel_size=1 c=4097"),
    "56 columns and few rows": (DATA, "blocked", "h=3 w=56 kernel_size=1"),
    "padding changes the size": (DATA, "halo", "h=6 w=5 kernel_size=5 pad=1"),
    "28 columns": (DATA, "halo", "h=2 w=28 kernel_size_h=1 kernel_size_w=3 pad_w=1 num_output=128"),
    "two different strides": (WEIGHTS, "blocked", "h=4 w=5 kernel_size=1 stride_w=2"),
    "one image for each thread": (WEIGHTS, "halo", "h=8 w=8 kernel_size=3 stride=2 pad=1"),
    "2048 outputs": (WEIGHTS, "blocked", "h=3 w=4 kernel_size=1 stride=2 num_output=2048 c=128"),
    "kernel on 56 columns": (WEIGHTS, "blocked", "h=4 w=112 kernel_size=1 stride=2"),
    "so tall an image": (WEIGHTS, "blocked", "h=4000 w=2 kernel_size=1 n=2"),
}


@pytest.mark.parametrize("words", FAULTS)
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_what_is_refused_would_be_wrong_or_crash(libxsmm, monkeypatch, words):
    mode, form, text = FAULTS[words]
    keys = dict(pair.split("=") for pair in f"n=1 c=4 num_output=4 {text}".split())
    layer = " ".join(["convolution", *map("=".join, keys.items())])
    first, said = Faults.first, {}

    def noting(faults, mode):
        return said.setdefault(faults.form, first(faults, mode))

    def unguarded():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(60)
        monkeypatch.setattr(Faults, "first", lambda *_: None)
        result = measure(libxsmm, layer, mode, layout="any", algorithm=form)
        sys.exit(WRONG if result.status is Status.WRONG else 0)

    monkeypatch.setattr(Faults, "first", noting)
    assert measure(libxsmm, layer, mode, layout="any", algorithm=form).status is Status.UNSUPPORTED
    assert words in said[form]
    child = multiprocessing.get_context("fork").Process(target=unguarded)
    child.start()
    child.join()
    assert child.exitcode in (WRONG, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT)
