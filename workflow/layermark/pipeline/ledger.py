"""What `state/` says has been done, and whether that still holds.

Snakemake trusts any file that exists, and looks for a missing one only if it has a job to run.
"""

import fcntl
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from layermark.core.errors import BadInput, warn
from layermark.core.values import digest
from layermark.store import receipt
from layermark.store.cases import TOKENS, Store
from layermark.store.records import write_atomically

_TABLES = ("results.csv", "machine.json", "ceilings.csv", "workloads.csv")


def renew_token(path: str | Path) -> None:
    write_atomically(Path(path), secrets.token_hex(8))


class Ledger:
    def __init__(self, folder: Path, shards: Collection[str], mark: str) -> None:
        """`mark` is a digest of all that the table shows, so that a change asks for new stamps."""
        self._folder, self._shards, self._state = folder, shards, folder / "state"
        self.tabulated = self._state / f"tabulated.{mark}"
        self.passed = self._state / f"passed.{mark}"

    def receipt(self, shard: str) -> Path:
        return self._state / f"receipts/{shard}.json"

    def _token(self, name: str) -> str:
        """A damaged one is taken from the last case that was stored."""
        if not (path := self._state / name).exists():
            return "none yet"
        if re.fullmatch(rb"[0-9a-f]{16}", token := path.read_bytes()):
            return token.decode()
        return Store(self._folder).last_token(name) or secrets.token_hex(8)

    def store(self, renewed: Collection[str] = ()) -> Store:
        return Store(self._folder, *("new" if n in renewed else self._token(n) for n in TOKENS))

    @cached_property
    def due(self) -> set[str]:
        """The shards without a valid receipt, when first asked."""
        store = self.store()
        return {name for name in self._shards if not receipt.is_valid(self.receipt(name), store)}

    def _stamp(self) -> str:
        tables = (self._folder / name for name in _TABLES)
        sizes = [table.exists() and table.stat().st_size for table in tables]
        return digest(*map(self._token, TOKENS), sizes, length=16)

    def is_tabulated(self) -> bool:
        with suppress(FileNotFoundError):
            is_whole = self.tabulated.read_bytes() == self._stamp().encode()
            return is_whole and all(self.receipt(shard).exists() for shard in self._shards)
        return False

    def begin(self) -> None:
        """Keeps other runs out of this label. Unlike Snakemake's lock, this one dies with us."""
        self._state.mkdir(parents=True, exist_ok=True)
        self._lock = (self._state / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            problem = f"another run is writing to {self._folder}; wait, or use another label"
            raise BadInput(problem) from None
        except OSError as error:
            warn(f"{self._folder} cannot be locked ({error.strerror}): start no second run on it")
        for path in filter(Path.exists, (self._state / name for name in TOKENS)):
            if path.read_bytes() != (token := self._token(path.name)).encode():
                write_atomically(path, token)
        Store(self._folder).stacks()  # mends them while machine.json is still there

    def close(self) -> None:
        """Once the table is written. Other configs' files go, and those that a kill left."""
        for path in (*self._state.glob("*/*.json"), *self._state.glob("*ed.*")):
            if path.stem not in self._shards:
                path.unlink()
        for path in self._folder.glob("cases/*/.*.json.*"):
            path.unlink()
        write_atomically(self.tabulated, self._stamp())
