"""What `cbm-audit run` shows of Snakemake's log: a line for each stage, and then the errors."""

import shutil
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from cbm_audit.study.execute import ERROR
from cbm_audit.study.placing import NOTE
from cbm_audit.study.plan import Plan
from cbm_audit.study.snakemake_adapter import Listener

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


class Console(Listener):
    def __init__(self, stream: TextIO, *, shown: bool) -> None:
        self.stream, self.shown = stream, shown
        self._job_errors: list[str] = []
        self._other_errors: list[str] = []
        self._totals: dict[str, int] = {}
        self._finished: Counter[str] = Counter()
        self._started: dict[str, float] = {}
        self._running: dict[int, tuple[str, Path]] = {}  # job id -> its rule and log

    def errors(self) -> list[str]:
        """Snakemake's own messages only if no job failed: otherwise they just repeat that."""
        return list(dict.fromkeys(self._job_errors or self._other_errors[:1]))

    def planned(self, counts: dict[str, int]) -> None:
        self._totals = counts

    def started(self, job: int, rule: str, wildcards: dict[str, str], logs: list[str]) -> None:
        if logs and Plan.latest:
            self._running[job] = rule, Plan.latest.directory / logs[0]
            self._started.setdefault(rule, time.monotonic())

    def finished(self, job: int) -> None:
        if job not in self._running:
            return
        rule, log = self._running.pop(job)
        for line in _read(log).splitlines():
            if line.startswith(NOTE):
                self._say(line)
        self._finished[rule] += 1
        if self._finished[rule] == self._totals.get(rule):
            count, seconds = self._finished[rule], time.monotonic() - self._started[rule]
            self._say(f"{rule:26} {count:3} {'job ' if count == 1 else 'jobs'} {seconds:5.0f} s")

    def failed(self, jobs: list[int]) -> None:
        """The jobs of a cluster's group fail together, though most of them are blameless."""
        failures = [_failure(*self._running.pop(job)) for job in jobs if job in self._running]
        self._job_errors += [text for text in failures if not text.startswith("The stage")] or failures

    def error(self, message: str) -> None:
        self._other_errors.append(message)

    def notice(self, message: str) -> None:
        self._say(message)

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
