"""Runs one job: take its lock, call its stage, and write its manifest last."""

import json
import sys
from importlib import import_module
from pathlib import Path

from filelock import FileLock, Timeout

from cbm_audit.core.errors import InputError
from cbm_audit.io.atomic import write_text
from cbm_audit.pipeline.job import Job, Manifest, manifests_of
from cbm_audit.pipeline.rules import RULES


def execute(job: Job) -> None:
    rule, folder = RULES[job.rule], job.output.parent
    work = folder if folder.name == ".work" else folder / ".work"
    work.mkdir(parents=True, exist_ok=True)
    lock, record = FileLock(work / f"{job.output.name}.lock"), work / f"{job.output.name}.record"
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Another process is writing {job.output}; waiting for it.", flush=True)
        lock.acquire()
    try:
        for path in manifests_of(job):  # the output is about to be replaced
            path.unlink(missing_ok=True)
        identity, last = job.identity, Manifest.read(record)
        if not (rule.keep and last and last.identity == identity and not last.fault(folder, contents=True)):
            getattr(import_module(f"cbm_audit.pipeline.stages.{rule.module}"), job.rule)(job)
        if job.identity != identity:
            raise InputError(f"{job.output}: another run replaced its inputs meanwhile. Run the workflow again.")
        manifest = Manifest.describe(job.output, identity, job.settings).to_json()
        write_text(record, manifest)
        write_text(job.manifest, manifest)
    finally:
        lock.release()


def main(description: str, threads: str) -> int:
    job = Job(**json.loads(description), threads=int(threads))
    try:
        execute(job)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        place = error.filename or Path(job.output)
        print(
            f"Error: {place}: {error.strerror or error}. Finished work is kept; mend this and run again.",
            file=sys.stderr,
        )
        return 2
    return 0
