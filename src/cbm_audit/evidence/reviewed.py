"""A review's answers as a label sample. From there on they take the same path as a table of true labels."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.names import name_key
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather
from cbm_audit.storage.review_file import AnswerFile, Concept, Draw, is_review


def _weighted(concept: Concept, told: list[Draw]) -> tuple[np.ndarray, np.ndarray, float]:
    """The answers' strata and weights, and the share of the rows whose own stratum has no answer.

    Such a stratum is merged with the nearest one that has. "Can't tell" is no answer: the others stand in for it.
    """
    sizes = np.bincount(concept.strata[concept.strata >= 0])
    answered, strata, counts = np.unique([draw.stratum for draw in told], return_inverse=True, return_counts=True)
    nearest = np.abs(np.arange(len(sizes))[:, None] - answered).argmin(axis=1)
    return strata, (np.bincount(nearest, sizes) / counts)[strata], 1 - sizes[answered].sum() / sizes.sum()


def sample_of(size: int, row_of_image: np.ndarray, asked: Sequence[tuple[Concept, list[Draw]] | None]) -> LabelSample:
    """From each concept's draws, or None for a concept that isn't in the review."""
    told = [[draw for draw in pair[1] if draw.answer in ("present", "absent")] if pair else [] for pair in asked]
    rows = np.unique(row_of_image[[draw.image for draws in told for draw in draws]])
    shape = len(rows), len(asked)
    labels, weights, strata = np.full(shape, np.nan, dtype=np.float32), np.ones(shape), np.zeros(shape, dtype=np.int8)
    unanswered = np.zeros(len(asked))
    for column, (pair, draws) in enumerate(zip(asked, told, strict=True)):
        if pair and draws:
            places = np.searchsorted(rows, row_of_image[[draw.image for draw in draws]])
            labels[places, column] = [draw.answer == "present" for draw in draws]
            strata[places, column], weights[places, column], unanswered[column] = _weighted(pair[0], draws)
    unsure = np.array([sum(draw.answer == "unsure" for draw in pair[1]) if pair else 0 for pair in asked])
    is_visible = np.ones(len(asked), dtype=bool)
    return LabelSample(size, rows, labels, weights, strata, unsure, unanswered, is_visible, is_uniform=False)


def with_review(evidence: Evidence, answers: AnswerFile) -> Evidence:
    """The weights hold for any score on the same images, so the model needn't be the one that was reviewed."""
    frame, draws, invisible = answers.frame(), answers.draws(), answers.invisible()
    samples, origin = evidence.samples, evidence.samples.activations.origin
    row_of = {row_id: row for row, row_id in enumerate(samples.ids)}
    if missing := [row_id for row_id in frame.ids if row_id not in row_of]:
        raise InputError(
            f"{answers.path}: was drawn from images that {origin} lacks: {some(missing, 3)}. "
            "Give the same images, with the same ids."
        )
    by_name = {name_key(concept.name): number for number, concept in enumerate(frame.concepts)}
    if by_name.keys().isdisjoint(map(name_key, evidence.concepts)):
        raise InputError(
            f"{answers.path}: is about other concepts, such as {some((c.name for c in frame.concepts), 3)}. Give the "
            "model, scores or surrogate whose concepts were reviewed."
        )
    if samples.activations.ids is None and frame.about["rows"] != len(evidence.population):
        raise InputError(
            f"{answers.path}: names its images by their row among {frame.about['rows']}, and "
            f"{origin} has {len(evidence.population)} rows and no ids. Give the same rows."
        )
    numbers = [by_name.get(name_key(name)) for name in evidence.concepts]
    asked = [None if number is None else (frame.concepts[number], draws.get(number, [])) for number in numbers]
    truth = sample_of(len(samples), np.array([row_of[row_id] for row_id in frame.ids]), asked)
    return replace(evidence, truth=replace(truth, is_visible=np.array([n not in invisible for n in numbers])))


def gather_with_review(
    activations: Any, *, truth: Any = None, needed_ids: Collection[str] = (), **given: Any
) -> Evidence:
    """As `gather`, but `truth` may be a review's folder."""
    if not is_review(truth):
        return gather(activations, truth=truth, needed_ids=needed_ids, **given)
    answers = AnswerFile(Path(truth))
    frame = answers.frame()
    evidence = gather(activations, needed_ids={*needed_ids, *frame.ids}, **given)
    if not evidence.concepts:  # no other input names any
        names = [concept.name for concept in frame.concepts]
        evidence = Evidence.of(evidence.samples, names, population=evidence.population, notes=evidence.notes)
    return with_review(evidence, answers)
