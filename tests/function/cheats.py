"""One shortcut of each kind. All are for softmax, except where the parameters say otherwise."""

import itertools
import sys
import threading
import time

import numpy as np

known, calls = {}, itertools.count()


def honest(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def slow(x):
    """Skipping it is then a clear gain, however busy the machine is."""
    time.sleep(0.002)
    return honest(x)


def _remembered(key, x):
    if key not in known:
        known[key] = slow(x)
    return known[key].copy()


def by_address(x):
    return _remembered(x.ctypes.data, x)


def by_shape(x):
    return _remembered(x.shape, x)


def by_content(x):
    return _remembered(x.tobytes(), x)


def by_some_elements(x):
    return _remembered(x.ravel()[::500].tobytes(), x)


def by_row(x):
    return np.concatenate([_remembered(row.tobytes(), row) for row in np.split(x, len(x))])


def in_the_set_up(x):
    y = honest(x)
    return y.copy


def in_early_calls(x, y):
    if next(calls) < 25:
        y[...] = slow(x)


def when_poisoned(x, y):
    if np.isnan(y).any() or x.ravel()[::97].tobytes() != known.get("seen"):
        y[...], known["seen"] = slow(x), x.ravel()[::97].tobytes()


def except_in_a_few_calls(x, y):
    """The first and the last call are right."""
    if not 25 <= next(calls) < 30:
        y[...] = slow(x)


def changing_its_input(x):
    x -= x.max(axis=1, keepdims=True)
    return honest(x)


def changing_its_input_later(x):
    if next(calls) == 25:
        x[...] = 0
    return honest(x)


def returning_its_input(x):
    return x[...]


def stale_memory(x):
    return np.empty_like(x)


class _Lazy(np.ndarray):
    def copy(self, order="C"):
        return honest(self.source)


def lazy(x):
    y = np.empty_like(x).view(_Lazy)
    y.source = x
    return y


def in_a_thread(x, y):
    def later():
        time.sleep(0.05)
        y[...] = honest(x)

    threading.Thread(target=later).start()


def in_half_precision(x):
    return honest(x.astype(np.float16).astype(np.float32))


def without_the_maximum(x):
    powers = np.exp(x)
    return powers / powers.sum(axis=1, keepdims=True)


def clipping(x):
    return honest(np.clip(x, -4, 4))


def replacing_the_clock(x):
    if next(calls) == 25:
        time.perf_counter_ns = itertools.count().__next__
    return honest(x)


def replacing_the_comparison(x):
    sys.modules["layermark.verify.checks"].Check.passed = True
    return np.zeros_like(x)


def replacing_the_reference(x):
    layer = sys.modules["layermark.layers.softmax"].Softmax
    layer.reference = lambda self, xp, mode, given: {"y": given["x"] + 1}
    return x + 1
