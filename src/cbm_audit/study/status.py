"""What a study has cached, what is stale and why. It changes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cbm_audit.storage.store_writer import WORK
from cbm_audit.study.job import Job
from cbm_audit.study.placing import KEPT
from cbm_audit.study.plan import Plan
from cbm_audit.study.records import is_manifest


@dataclass(frozen=True)
class Entry:
    output: Path
    state: str  # cached, stale, missing, set aside, kept or unused
    reason: str = ""

    def size(self) -> int:
        if self.output.is_file():
            return self.output.stat().st_size
        walked = os.walk(self.output)
        return sum(Path(parent, name).lstat().st_size for parent, _, names in walked for name in names)


def _shown_output(job: Job) -> Path:
    """The folder of a job that has one to itself."""
    has_folder = job.rule == "collect_tables" or len(job.output.relative_to(job.root).parts) > 2
    return job.output.parent if has_folder else job.output


def _entry(plan: Plan, job: Job) -> Entry:
    if (stale := plan.stale(job)) is None:
        return Entry(_shown_output(job), "cached")
    if not job.output.exists():
        return Entry(_shown_output(job), "missing")
    return Entry(_shown_output(job), "stale", stale.reason)


def _unclaimed(folder: Path, claimed: set[Path], holding: set[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path in claimed or path.name.startswith(".") or is_manifest(path.name):
            continue
        yield from _unclaimed(path, claimed, holding) if path in holding else [path]


def status(plan: Plan) -> list[Entry]:
    root, entries = plan.root, [_entry(plan, job) for job in plan.jobs]
    reason = "unfinished, or made with earlier settings; reused if needed, safe to delete"
    entries += [Entry(path, "set aside", reason) for path in sorted(root.glob(f"*/{WORK}/*")) if path.is_dir()]
    if (root / KEPT).exists():
        entries.append(Entry(root / KEPT, "kept", "edited or damaged files, moved here when they were written anew"))
    claimed = {root / "logs", *(entry.output for entry in entries)}
    claimed |= {Path(file) for job in plan.jobs for file in job.outputs}
    holding = {parent for path in claimed for parent in path.parents}
    unused = _unclaimed(root, claimed, holding) if root.exists() else []
    return entries + [Entry(path, "unused", "not made by this config") for path in unused]
