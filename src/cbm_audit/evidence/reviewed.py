"""A review's answers as evidence. They are kept apart from `truth`, so no check can take them for a uniform sample."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather
from cbm_audit.stats.stratified import Sample
from cbm_audit.storage.review_file import AnswerFile, Concept, Draw, is_review


def sample_of(concept: Concept, draws: list[Draw], is_visible: bool = True) -> Sample:
    """Its rows count the review's images."""
    told = [draw for draw in draws if draw.answer in ("present", "absent")]
    sizes = np.bincount(concept.strata[concept.strata >= 0])
    strata = np.array([draw.stratum for draw in told], dtype=int)
    return Sample(
        rows=np.array([draw.image for draw in told], dtype=int),
        present=np.array([draw.answer == "present" for draw in told], dtype=bool),
        strata=strata,
        weights=sizes[strata] / np.bincount(strata, minlength=len(sizes))[strata],
        stratum_count=len(sizes),
        unsure=sum(draw.answer == "unsure" for draw in draws),
        is_visible=is_visible,
    )


def with_review(evidence: Evidence, answers: AnswerFile) -> Evidence:
    """The weights hold for any score on the same images, so the model needn't be the one that was reviewed."""
    frame, draws, invisible = answers.frame(), answers.draws(), answers.invisible()
    row_of = {row_id: row for row, row_id in enumerate(evidence.ids)}
    if missing := [row_id for row_id in frame.ids if row_id not in row_of]:
        raise InputError(
            f"{answers.path}: was drawn from images that {evidence.activations.origin} lacks: {some(missing, 3)}. "
            "Give the same images, with the same ids."
        )
    rows = np.array([row_of[row_id] for row_id in frame.ids])
    by_name = {name_key(concept.name): number for number, concept in enumerate(frame.concepts)}
    if by_name.keys().isdisjoint(map(name_key, evidence.concepts)):
        raise InputError(
            f"{answers.path}: is about other concepts, such as {some((c.name for c in frame.concepts), 3)}. Give the "
            "model, scores or surrogate whose concepts were reviewed."
        )

    def sample(name: str) -> Sample | None:
        number = by_name.get(name_key(name))
        if number is None or (number not in draws and number not in invisible):
            return None
        own = sample_of(frame.concepts[number], draws.get(number, []), number not in invisible)
        return replace(own, rows=rows[own.rows])

    notes = list(evidence.notes)
    if evidence.activations.ids is None and frame.about["rows"] != len(evidence.as_given):
        raise InputError(
            f"{answers.path}: names its images by their row among {frame.about['rows']}, and "
            f"{evidence.activations.origin} has {len(evidence.as_given)} rows and no ids. Give the same rows."
        )
    if evidence.groups is not None:
        notes.append("A review draws single images, so its intervals hold for these groups and not for new ones.")
    return replace(evidence, review=[sample(name) for name in evidence.concepts], notes=tuple(notes))


def gather_with_review(
    activations: Any, *, truth: Any = None, needed_ids: Collection[str] = (), **given: Any
) -> Evidence:
    """As `gather`, but `truth` may be a review's folder."""
    if not is_review(truth):
        return gather(activations, truth=truth, needed_ids=needed_ids, **given)
    answers = AnswerFile(Path(truth))
    return with_review(gather(activations, needed_ids={*needed_ids, *answers.frame().ids}, **given), answers)
