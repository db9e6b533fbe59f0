"""The file in which a job travels to its process. One argument holds only 128 kB, which long prompts can exceed."""

import json
from dataclasses import asdict
from pathlib import Path

from cbm_audit.core.digests import digest_of
from cbm_audit.core.errors import InputError
from cbm_audit.storage.atomic import write_text
from cbm_audit.study.job import Job

FORMAT_VERSION = 1
# Not among the results, since a dry run writes these too. A cluster's nodes share this folder.
FOLDER = Path(".snakemake/cbm-audit-jobs")


def write_job(job: Job) -> Path:
    """The name holds a digest of the content, so another run can't change the file of a job that is waiting."""
    text = json.dumps({"format_version": FORMAT_VERSION, "job": asdict(job)})
    path = FOLDER / f"{job.rule}-{digest_of(text)}.json"
    if not (path.is_file() and path.read_bytes() == text.encode()):
        write_text(path, text)
    return path


def read_job(path: Path) -> Job:
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] == FORMAT_VERSION:
            return Job(**content["job"])
    except (OSError, ValueError, TypeError, KeyError):
        raise InputError(f"{path}: this job's settings are missing or damaged. Run the workflow again.") from None
    raise InputError(f"{path}: was written by another release of cbm-audit. Run the workflow again.")
