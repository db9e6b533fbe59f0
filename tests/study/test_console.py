"""What `cbm-audit run` shows while jobs are running."""

import io
import time
from types import SimpleNamespace

import pytest

from cbm_audit.core.progress import progress
from cbm_audit.study import console
from cbm_audit.study.plan import Plan


@pytest.fixture(autouse=True)
def plan(here, monkeypatch):
    monkeypatch.setattr(Plan, "latest", SimpleNamespace(directory=here))


def test_a_log_file_gets_a_long_jobs_progress_and_time_left(here, monkeypatch):
    monkeypatch.setattr(console, "LOG_SECONDS", 0.01)
    with (here / "label.log").open("w") as log, monkeypatch.context() as patch:
        patch.setattr("sys.stderr", log)
        with progress(100, "owl.zarr") as bar:
            bar.update(25)
            bar.refresh()  # as it does by itself once a job has taken a while
        print("A library's warning.", file=log)
    shown = console.Console(stream := io.StringIO(), shown=True)
    shown.planned({"label": 1})
    shown.started(1, "label", {}, ["label.log"])
    with shown.showing_progress():
        deadline = time.monotonic() + 10
        while not stream.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    line = stream.getvalue().splitlines()[0]
    assert line.startswith("  label (1 of 1, 00:") and "owl.zarr: 25/100" in line and " left" in line
    assert "\033" not in stream.getvalue()


def test_the_time_left_of_many_jobs_comes_from_the_finished_ones(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: clock.now))
    shown = console.Console(io.StringIO(), shown=True)
    shown.planned({"fit": 6})
    for job in (1, 2):
        shown.started(job, "fit", {}, ["none.log"])
    clock.now = 60
    assert shown.progress() == ["fit (1 of 6, 01:00 so far)"]
    for job in (1, 2):
        shown.finished(job)
        shown.started(job + 2, "fit", {}, ["none.log"])
    clock.now = 90  # half of this pair of jobs is left, and one more pair
    assert shown.progress() == ["fit (3 of 6, 01:30 so far, about 01:30 left)"]
    clock.now = 900  # the estimate has proved wrong
    assert shown.progress() == ["fit (3 of 6, 15:00 so far)"]
