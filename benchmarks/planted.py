"""Makes every call of a worker's kernels do more work, for `benchmarks.verdicts`."""

import time
from dataclasses import replace

from layermark.backends.base import Backend
from layermark.backends.kernel import Kernel, Request
from layermark.devices.base import Launch


def with_extra_work(run: Launch, percent: float) -> Launch:
    """After each call, the core stays busy for `percent` of the time that the call took."""
    clock, factor = time.perf_counter, 1 + percent / 100

    def slowed() -> None:
        started = clock()
        run()
        end = started + factor * (clock() - started)
        while clock() < end:
            pass

    return slowed


def install(percent: float) -> None:
    """The baseline gets this too, with no extra work, so that both pay for the wrapper."""
    prepare = Backend.prepare

    def planted(self: Backend, request: Request) -> Kernel:
        kernel = prepare(self, request)
        return replace(kernel, run=with_extra_work(kernel.run, percent))

    Backend.prepare = planted  # type: ignore[method-assign]
