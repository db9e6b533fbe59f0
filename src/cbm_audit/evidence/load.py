"""The first step of every public call: read its sources, and join them into one `Evidence`."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from cbm_audit.core.errors import InputError
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather
from cbm_audit.evidence.reviewed import with_review
from cbm_audit.evidence.sources import Sources
from cbm_audit.storage.review_file import AnswerFile, is_export, is_review

# Which rows of a large input are held in memory: all, a sample to audit, or a sample to fit on. A fit to "truth" takes
# the table `surrogate` as true labels too, so that table loses no row.
Holding = Literal["all", "audit", "labeller", "truth"]


def _as_exported(evidence: Evidence, path: Path) -> Evidence:
    note = f"{path} has a review's answers without their weights. To judge a model, give the review's folder instead."
    return replace(evidence, truth=replace(evidence.truth, lacks_weights=True), notes=(*evidence.notes, note))


def load(sources: Sources, hold: Holding = "all", needed_ids: Collection[str] = ()) -> Evidence:
    """Read and join the sources. The truth may be a table, several raters' tables or a review's folder.

    A sample of a large input always has the rows with true labels, and the `needed_ids`.
    """
    given: dict[str, Any] = vars(sources) | {
        "may_sample": hold == "audit",
        "fitting": None if hold in ("all", "audit") else hold,
    }
    if not is_review(sources.truth):
        evidence = gather(needed_ids=needed_ids, **given)
        return _as_exported(evidence, Path(sources.truth)) if is_export(sources.truth) else evidence
    answers = AnswerFile(Path(sources.truth))
    frame = answers.frame()
    evidence = gather(needed_ids={*needed_ids, *frame.ids}, **given | {"truth": None})
    if not evidence.concepts:  # no other input names any
        names = [concept.name for concept in frame.concepts]
        evidence = Evidence.of(evidence.samples, names, population=evidence.population, notes=evidence.notes)
    return with_review(evidence, answers)


def load_tables(sources: Sources, hold: Holding = "all") -> Evidence:
    """Load for a call that takes no review and returns no report, so that the notes on its inputs become warnings."""
    if is_review(sources.truth):
        raise InputError(f"{sources.truth}: is a review, whose images were drawn by score. Give a table of labels.")
    evidence = load(sources, hold)
    for note in evidence.notes:
        warnings.warn(note, stacklevel=3)
    return evidence
