"""What the terminal shows of a workflow's run. It follows the records of Snakemake's logger."""

import logging
import sys
import traceback
from collections.abc import Callable
from typing import Any

from layermark.measure.process import LAUNCHER

# A failed job, whose cause was printed already or is in the summary.
EXPLAINED = "Layermark's own message says why this job failed."

_NOTHING_TO_DO = "Nothing to be done"
_NEWS = (_NOTHING_TO_DO, "Creating conda environment", "Terminating processes on user request")
_ECHOES_OF_A_FAILURE = (
    EXPLAINED,
    "Exiting because a job execution failed",
    "At least one job did not complete",
)
_PROGRESS_LINES = 5


def _event(record: logging.LogRecord) -> str:
    return str(getattr(record, "event", ""))


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    text = str(record.msg)
    if record.levelno < logging.WARNING:
        return _event(record) == "shellcmd" or text.startswith(_NEWS)  # the first only with -p
    if "CalledProcessError" in text and LAUNCHER.name in text:
        return False  # it only repeats a job's command, and `Progress` names the job's log
    return _event(record) != "job_error" and not any(echo in text for echo in _ECHOES_OF_A_FAILURE)


def hush(logger: logging.Logger, is_running: Callable[[], bool]) -> None:
    """Keeps Snakemake's bookkeeping off the terminal while it runs jobs. Its log file gets it all.

    Snakemake's own --quiet would empty the log file too, and hide the errors of jobs.
    """

    def passes(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Assuming unrestricted shared filesystem"):
            return False  # said just before the run begins
        return not is_running() or _is_worth_showing(record)

    for handler in logger.handlers:
        if isinstance(handler, logging.StreamHandler) and not isinstance(
            handler, logging.FileHandler
        ):
            handler.addFilter(passes)


class Progress(logging.Handler):
    """A few lines in place of the bookkeeping. Each measuring job reports on its own cases."""

    def __init__(self) -> None:
        super().__init__()
        self._total, self._done, self._measuring = 0, 0, set[int]()

    def emit(self, record: logging.LogRecord) -> None:
        facts: dict[str, Any] = vars(record)
        match _event(record), facts.get("rule_name"):
            case "run_info", _ if "stats" in facts:
                self._total = facts["stats"].get("measure", 0)
            case "job_info", "measure":
                self._measuring.add(facts["jobid"])
            case "job_info", "report":
                _tell("Drawing the report.")
            case "job_finished", _ if facts["job_id"] in self._measuring:
                self._count_a_job()
            case "job_error", "measure" | "profile":
                log = ", ".join(facts["log"])
                _tell(f"A job has failed; see {log}. {facts['rule_msg'] or ''}".rstrip())

    def _count_a_job(self) -> None:
        self._done += 1
        before, now = (_PROGRESS_LINES * n // self._total for n in (self._done - 1, self._done))
        if before < now and self._done < self._total:
            _tell(f"{self._done} of {self._total} measuring jobs are done.")


class LastWords(logging.Handler):
    """Speaks after Snakemake's last line, which is when Snakemake closes its logger's handlers.

    The hooks `onsuccess` and `onerror` come earlier, and neither is called after a dry run or when
    there was nothing to do.
    """

    def __init__(self, speak: Callable[[], None], *, is_due: bool) -> None:
        super().__init__()
        self._speak, self.is_due = speak, is_due

    def emit(self, record: logging.LogRecord) -> None:
        self.is_due |= str(record.msg).startswith(_NOTHING_TO_DO)

    def close(self) -> None:
        is_due, self.is_due = self.is_due, False  # Python closes it once more as it exits
        try:
            if is_due:
                self._speak()
        except Exception:
            traceback.print_exc()  # Snakemake would swallow it
        super().close()
