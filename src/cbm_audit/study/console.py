"""What `cbm-audit run` shows of Snakemake's log: a line for each stage, and then the errors."""

import logging
import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from cbm_audit.study.execute import ERROR
from cbm_audit.study.placing import NOTE
from cbm_audit.study.plan import Plan

STOPPED = "The run was stopped. Finished work is kept, so run it again to go on."


def _read(log: Path) -> str:
    with suppress(OSError):
        return log.read_text(errors="replace")
    return ""


def _last_line(log: Path) -> str:
    return "".join(_read(log).strip().splitlines()[-1:])


def _failure(rule: str, log: Path) -> str:
    _, found, message = f"\n{_read(log)}".partition(f"\n{ERROR}")
    if found:
        return message.strip()
    if _last_line(log) == "KeyboardInterrupt":
        return STOPPED
    return f"The stage {rule} stopped ({_last_line(log) or 'it was killed'}). Its log is {log}."


class Console(logging.Filter):
    """Listens to the events that Snakemake offers to its logger plugins."""

    def __init__(self, stream: TextIO, *, shown: bool) -> None:
        super().__init__()
        self.stream, self.shown = stream, shown
        self.plan: Plan | None = None
        self._job_errors: list[str] = []
        self._other_errors: list[str] = []
        self._totals: dict[str, int] = {}
        self._finished: Counter[str] = Counter()
        self._started: dict[str, float] = {}
        self._running: dict[int, tuple[str, Path]] = {}  # job id -> its rule and log

    def errors(self) -> list[str]:
        """Snakemake's own messages only if no job failed: otherwise they just repeat that."""
        return list(dict.fromkeys(self._job_errors or self._other_errors[:1]))

    def filter(self, record: logging.LogRecord) -> bool:
        about: dict[str, Any] = vars(record)
        self.plan = about.get("plan", self.plan)
        match str(about.get("event")):
            case "run_info":
                self._totals = about["stats"]
            case "job_info" if about["log"] and self.plan:
                self._running[about["jobid"]] = about["rule_name"], self.plan.directory / about["log"][0]
                self._started.setdefault(about["rule_name"], time.monotonic())
            case "job_finished" if about["job_id"] in self._running:
                self._finish(*self._running.pop(about["job_id"]))
            case "job_error":
                self._fail([about])
            case "group_error":
                self._fail(about["job_error_info"])
            case _ if record.levelno >= logging.ERROR:
                self._other_errors.append(record.getMessage().strip().removeprefix("WorkflowError:").strip())
            case _ if record.getMessage().startswith(("Another run", "Creating conda", "Nothing to be done")):
                self._say(record.getMessage())
        return True

    def _finish(self, rule: str, log: Path) -> None:
        for line in _read(log).splitlines():
            if line.startswith(NOTE):
                self._say(line)
        self._finished[rule] += 1
        if self._finished[rule] == self._totals.get(rule):
            count, seconds = self._finished[rule], time.monotonic() - self._started[rule]
            self._say(f"{rule:26} {count:3} {'job ' if count == 1 else 'jobs'} {seconds:5.0f} s")

    def _fail(self, jobs: list[dict[str, Any]]) -> None:
        """The jobs of a cluster's group fail together, though most of them are blameless."""
        failures = [_failure(*self._running.pop(job["jobid"])) for job in jobs if job["jobid"] in self._running]
        self._job_errors += [text for text in failures if not text.startswith("The stage")] or failures

    def _say(self, line: str) -> None:
        if self.shown:
            print("\r\033[K" * self.stream.isatty() + line, file=self.stream, flush=True)

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        """On a terminal, keep one more line up to date with the job that has been running longest."""
        stop = threading.Event()

        def refresh() -> None:
            while not stop.wait(1):
                for rule, log in list(self._running.values())[:1]:
                    line = f"{rule} ({self._finished[rule] + 1} of {self._totals.get(rule)})  {_last_line(log)}"
                    print(f"\r\033[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=self.stream)
                    self.stream.flush()
            print("\r\033[K", end="", file=self.stream, flush=True)

        if not (self.shown and self.stream.isatty()):
            yield
            return
        thread = threading.Thread(target=refresh, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
