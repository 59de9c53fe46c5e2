"""How a job of the workflow shows what it is doing, without filling the screen or a log."""

import time
from typing import TextIO

_CLEAR_LINE = "\x1b[K"
_FIRST_SECONDS, _LONGEST_SILENCE_SECONDS = 10, 600


class Step(str):
    """A message such as `onednn: round 2/5, case 7/60`, which the next one makes stale."""


class Display:
    """On a terminal each step replaces the last. A pipe gets one after 10, 30, 90... seconds."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_terminal = stream, stream.isatty()
        self._started, self._next_after = time.monotonic(), _FIRST_SECONDS

    def tell(self, message: str) -> None:
        if not isinstance(message, Step):
            self._write(f"{message}\n")
        elif self._is_terminal:
            self._write(f"{message}\r")
        elif time.monotonic() - self._started >= self._next_after:
            self._next_after += min(2 * self._next_after, _LONGEST_SILENCE_SECONDS)
            self._write(f"{message}\n")

    def close(self) -> None:
        self._write("")

    def _write(self, text: str) -> None:
        print(_CLEAR_LINE * self._is_terminal + text, end="", file=self._stream, flush=True)
