"""Runs one job: take its lock, call its stage on a draft, move the results into place, and record them last."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cbm_audit.core.errors import InputError
from cbm_audit.storage.atomic import remove, write_text
from cbm_audit.storage.store_writer import WORK, StoreWriter
from cbm_audit.study.contents import Contents
from cbm_audit.study.job import Job, code_digest, map_files
from cbm_audit.study.job_file import read_job
from cbm_audit.study.placing import place_files
from cbm_audit.study.records import Manifest, Receipt, behind, shard_of
from cbm_audit.study.stages.arguments import StoreTarget

ERROR = "Error: "  # `cbm-audit run` shows a failed job's log from here on


@contextmanager
def _locked(job: Job) -> Iterator[Path]:
    """A job can outlive the Snakemake that started it, so the next run's may meet it. Yields a place for drafts."""
    work = Path(job.root, WORK, "jobs")
    work.mkdir(parents=True, exist_ok=True)
    lock, draft = FileLock(work / f"{job.rule}.{job.name}.lock"), work / f"{job.rule}.{job.name}.draft"
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Another process is writing {job.output}; waiting for it.", flush=True)
        lock.acquire()
    try:
        remove(draft)
        yield draft
    finally:
        remove(draft)
        lock.release()


def _call(job: Job, identity: str, draft: Path, threads: int) -> None:
    """A stage gets the rule's params and inputs by name, and those of the arguments below that it asks for."""
    out = draft / job.output.relative_to(job.root)
    out.parent.mkdir(parents=True)
    store = StoreTarget(job.output, identity, job.settings, shard_of(job.outputs[0]))
    offered = {"out": out, "out_folder": out.parent, "store": store, "threads": threads}
    wanted = inspect.signature(job.function).parameters
    arguments = job.typed(job.settings | map_files(behind, job.inputs))
    job.function(**arguments, **{name: value for name, value in offered.items() if name in wanted})


def _refuse_changed_inputs(job: Job, identity: str, contents: Contents) -> None:
    if job.identity(contents) == identity:
        return
    if job.output.suffix == ".zarr":
        StoreWriter(job.output, identity, [], 1).discard()
    raise InputError(f"{job.output}: a file that it is made from changed while it was being made. Run again.")


def _record(job: Job, identity: str, placed: dict[Path, str]) -> None:
    if not job.has_manifest:
        if unwritten := set(map(Path, job.outputs)) - set(placed):
            raise RuntimeError(f"The stage {job.stage} didn't write {sorted(map(str, unwritten))}.")
        files = {file.relative_to(job.root).as_posix(): digest for file, digest in placed.items()}
        Receipt(identity=identity, settings=job.settings, files=files, code=code_digest()).write(job.receipt)
        return
    files = {file.relative_to(job.output).as_posix(): digest for file, digest in placed.items()}
    path = job.output.with_name(f"{job.output.stem}.{job.rule}-{identity[:10]}.json")
    for earlier in Manifest.all_of(job.output).keys() - {path}:
        earlier.unlink()
    Manifest.describe(job.output, identity, job.settings, files).write(path)


def execute(job: Job, threads: int = 1) -> None:
    with _locked(job) as draft:
        contents, earlier = Contents(), job.recorded_files()
        if not job.reuse or job.stale(contents):
            # Taken now and not when the run was planned, which may be hours and several edits ago.
            identity = job.identity(contents)
            _call(job, identity, draft, threads)
            _refuse_changed_inputs(job, identity, contents)
            if not shard_of(job.outputs[0]):
                _record(job, identity, place_files(draft, Path(job.root), earlier))
        if job.has_manifest:
            write_text(Path(job.outputs[0]), "")
        contents.save()


def _fail(message: str) -> int:
    sys.stdout.flush()
    print(f"{ERROR}{message}", file=sys.stderr)
    return 2


def main(job_file: str, threads: str) -> int:
    try:
        job = read_job(Path(job_file))
    except InputError as error:
        return _fail(str(error))
    try:
        execute(job, int(threads))
    except InputError as error:
        return _fail(str(error))
    except OSError as error:
        place = error.filename or job.output
        return _fail(f"{place}: {error.strerror or error}. Finished work is kept; mend this and run again.")
    except ModuleNotFoundError as error:
        return _fail(f"{job.rule} needs the package {error.name}. Run pip install '.[all]' in cbm-audit's folder.")
    return 0
