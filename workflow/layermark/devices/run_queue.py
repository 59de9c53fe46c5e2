"""How long this process's working threads have waited for a core."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from layermark.devices.topology import read_kernel_file

# Stopping a worker between its turns wakes every idle thread, such as those of NumPy's BLAS. These
# queue behind the kernel's own threads, run for 5 to 30 µs, and hold nothing up.
_LEAST_WORK_NS = 100_000


@dataclass
class RunQueue:
    threads: Path = Path("/proc/self/task")
    _last_ns: dict[str, tuple[int, int]] = field(default_factory=dict)  # running, and waiting
    _waited_ns: int = 0

    def seconds_waited(self) -> float:
        """So far, over all threads, since a parallel kernel waits for any of them."""
        for file in self.threads.glob("*/schedstat"):
            if fields := read_kernel_file(file).split():
                ran_before, waited_before = self._last_ns.get(file.parent.name, (0, 0))
                self._last_ns[file.parent.name] = ran, waited = int(fields[0]), int(fields[1])
                if ran - ran_before >= _LEAST_WORK_NS:
                    self._waited_ns += waited - waited_before
        return self._waited_ns / 1e9

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """For work in which our threads wait for each other."""
        self.seconds_waited()
        waited_ns = self._waited_ns
        yield
        self.seconds_waited()
        self._waited_ns = waited_ns
