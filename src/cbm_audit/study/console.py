"""What `cbm-audit run` shows: a line for each stage, how far the running jobs are, and then the errors."""

import shutil
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from cbm_audit.core.progress import SO_FAR
from cbm_audit.study.execute import ERROR
from cbm_audit.study.placing import NOTE
from cbm_audit.study.plan import Plan
from cbm_audit.study.snakemake_adapter import Listener

STOPPED = "The run was stopped. Finished work is kept, so run it again to go on."
LOG_SECONDS = 30.0  # between reports of progress, where they go to a file


def _read(log: Path) -> str:
    with suppress(OSError):
        return log.read_text(errors="replace")
    return ""


def _last_line(log: Path) -> str:
    return "".join(_read(log).strip().splitlines()[-1:])


def _last_progress(log: Path) -> str:
    """The log's other lines, such as a library's warnings, would hide how far the job is."""
    lines = _read(log).strip().splitlines()
    return "".join(([line for line in lines if SO_FAR in line] or lines)[-1:])


def _failure(rule: str, log: Path) -> str:
    _, found, message = f"\n{_read(log)}".partition(f"\n{ERROR}")
    if found:
        return message.strip()
    if _last_line(log) == "KeyboardInterrupt":
        return STOPPED
    return f"The stage {rule} stopped ({_last_line(log) or 'it was killed'}). Its log is {log}."


@dataclass(frozen=True)
class _Running:
    rule: str
    log: Path
    since: float


class Console(Listener):
    def __init__(self, stream: TextIO, *, shown: bool) -> None:
        self.stream, self.shown = stream, shown
        self._job_errors: list[str] = []
        self._other_errors: list[str] = []
        self._totals: dict[str, int] = {}
        self._finished: Counter[str] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)  # of a rule's finished jobs, added up
        self._started: dict[str, float] = {}
        self._running: dict[int, _Running] = {}

    def errors(self) -> list[str]:
        """Snakemake's own messages only if no job failed: otherwise they just repeat that."""
        return list(dict.fromkeys(self._job_errors or self._other_errors[:1]))

    def planned(self, counts: dict[str, int]) -> None:
        self._totals = counts

    def started(self, job: int, rule: str, wildcards: dict[str, str], logs: list[str]) -> None:
        if logs and Plan.latest:
            self._running[job] = _Running(rule, Plan.latest.directory / logs[0], time.monotonic())
            self._started.setdefault(rule, time.monotonic())

    def finished(self, job: int) -> None:
        if job not in self._running:
            return
        done = self._running.pop(job)
        rule = done.rule
        self._seconds[rule] += time.monotonic() - done.since
        for line in _read(done.log).splitlines():
            if line.startswith(NOTE):
                self._say(line)
        self._finished[rule] += 1
        if self._finished[rule] == self._totals.get(rule):
            count, seconds = self._finished[rule], time.monotonic() - self._started[rule]
            self._say(f"{rule:26} {count:3} {'job ' if count == 1 else 'jobs'} {seconds:5.0f} s")

    def failed(self, jobs: list[int]) -> None:
        """The jobs of a cluster's group fail together, though most of them are blameless."""
        stopped = [self._running.pop(job) for job in jobs if job in self._running]
        failures = [_failure(job.rule, job.log) for job in stopped]
        self._job_errors += [text for text in failures if not text.startswith("The stage")] or failures

    def error(self, message: str) -> None:
        self._other_errors.append(message)

    def notice(self, message: str) -> None:
        self._say(message)

    def _say(self, line: str) -> None:
        if self.shown:
            self._write(f"{line}\n")

    def _write(self, text: str) -> None:
        """On a terminal, it takes the place of the line of progress."""
        self.stream.write(f"\r\033[K{text}" if self.stream.isatty() else text)
        self.stream.flush()

    def progress(self) -> list[str]:
        """A line for each rule that is running, with how far its oldest job is."""
        by_rule: dict[str, list[_Running]] = {}
        for job in list(self._running.values()):
            by_rule.setdefault(job.rule, []).append(job)
        return [
            f"{rule} ({self._timing(jobs)})  {_last_progress(jobs[0].log)}".strip() for rule, jobs in by_rule.items()
        ]

    def _timing(self, jobs: list[_Running]) -> str:
        """The time left supposes that a rule's other jobs take as long as its finished ones, as many at once as now."""
        rule, now = jobs[0].rule, time.monotonic()
        finished, total = self._finished[rule], self._totals.get(rule, 1)
        text = f"{finished + 1} of {total}, {tqdm.format_interval(now - self._started[rule])} so far"
        if finished:
            work = (total - finished) * self._seconds[rule] / finished - sum(now - job.since for job in jobs)
            if work > 0:
                text += f", about {tqdm.format_interval(work / len(jobs))} left"
        return text

    def _show_progress(self) -> None:
        lines = self.progress()
        if not self.stream.isatty():
            self._write("".join(f"  {line}\n" for line in lines))
        elif lines:
            self._write(lines[0][: shutil.get_terminal_size().columns - 1])

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        """On a terminal, keep one more line up to date. In a file, add indented lines now and then."""
        if not self.shown:
            yield
            return
        stop, seconds = threading.Event(), 1 if self.stream.isatty() else LOG_SECONDS

        def refresh() -> None:
            while not stop.wait(seconds):
                self._show_progress()

        thread = threading.Thread(target=refresh, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self._write("")
