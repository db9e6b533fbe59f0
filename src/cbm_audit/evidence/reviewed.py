"""A review's answers as a label sample. From there on they take the same path as a table of true labels."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import ratio
from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import group_numbers
from cbm_audit.core.names import name_key
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats import label_errors
from cbm_audit.storage.review_file import AnswerFile, Draw, Draws, SamplingFrame

Votes = dict[int, list[tuple[str, bool]]]  # for each image, who said whether the concept is present, in order


def votes_in(draws: list[Draw]) -> Votes:
    """An answer of "can't tell" is no vote. Raters of one question take turns to come first, whoever was quicker."""
    votes: Votes = {}
    for draw in draws:
        answers = deque(sorted(draw.answers.items()))
        answers.rotate(draw.image)
        for rater, answer in answers:
            if answer != "unsure":
                votes.setdefault(draw.image, []).append((rater, answer == "present"))
    return votes


def rater_of(layer: str) -> str:
    """A sample has a layer of votes for each rater and turn, since one rater may judge an image again."""
    return layer.partition("\n")[0]


def _weighted(strata: np.ndarray, images: np.ndarray, is_certain: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The answered images' strata and weights, and the share of the rows whose own stratum has no answer.

    Such a stratum is merged with the nearest one that has. An image that was certain to be asked about stands for
    itself alone, and the others share the rest of their stratum.
    """
    sizes = np.bincount(strata[strata >= 0])
    answered, own = np.unique(strata[images], return_inverse=True)
    totals = np.bincount(np.abs(np.arange(len(sizes))[:, None] - answered).argmin(axis=1), sizes)
    is_certain = is_certain & (np.bincount(own, ~is_certain) > 0)[own]
    shared = (totals - np.bincount(own, is_certain)) / np.bincount(own, ~is_certain)
    return own, np.where(is_certain, 1, shared[own]), 1 - sizes[answered].sum() / sizes.sum()


def _certain_images(draws: Draws, concept: int) -> list[int]:
    """Those drawn for the concepts whose rival it was asked about as."""
    served = {draw.serves for draw in draws[concept] if draw.serves is not None}
    return [draw.image for other in served for draw in draws[other] if draw.purpose == "new"]


def _layers(votes: list[Votes], place_of_image: np.ndarray, shape: tuple[int, int]) -> dict[str, np.ndarray]:
    layers: dict[tuple[int, str], np.ndarray] = {}
    for column, of_concept in enumerate(votes):
        for image, given in of_concept.items():
            for turn, (rater, is_present) in enumerate(given):
                if (turn, rater) not in layers:
                    layers[turn, rater] = np.full(shape, np.nan, dtype=np.float32)
                layers[turn, rater][place_of_image[image], column] = is_present
    return {f"{rater}\n{turn}": layers[turn, rater] for turn, rater in sorted(layers)}


def _with_reliability(truth: LabelSample, layers: dict[str, np.ndarray]) -> LabelSample:
    found = label_errors.label_errors_in(np.array(list(layers.values())), truth.strata)
    right = np.ones(truth.labels.shape)
    for column in np.flatnonzero(found.rates * truth.counts):
        rows = ~np.isnan(truth.labels[:, column])
        evidence = label_errors.log_ratios(found.leads[rows, column], found.rates[column])
        chances = label_errors.chances_present(evidence, truth.strata[rows, column])
        right[rows, column] = np.where(truth.labels[rows, column] == 1, chances, 1 - chances)
    sides = [truth.weights * (truth.labels == value) for value in (1, 0)]
    ppv, npv = (np.nan_to_num(ratio((side * right).sum(axis=0), side.sum(axis=0)), nan=1) for side in sides)
    return replace(truth, raters=layers, ppv=ppv, npv=npv)


def _majority(given: list[tuple[str, bool]]) -> bool:
    """A tie goes to the first vote."""
    lead = sum(1 if is_present else -1 for _, is_present in given)
    return lead > 0 if lead else given[0][1]


def _sample_of(
    size: int, row_of_image: np.ndarray, frame: SamplingFrame, draws: Draws, numbers: Sequence[int]
) -> LabelSample:
    """Its columns are the review's concepts of those `numbers`; -1 is one that isn't in the review."""
    votes = [votes_in(draws.get(number, [])) for number in numbers]
    rows = np.unique(row_of_image[[image for of_concept in votes for image in of_concept]])
    shape, place_of_image = (len(rows), len(numbers)), np.searchsorted(rows, row_of_image)
    labels, weights, strata = np.full(shape, np.nan, dtype=np.float32), np.ones(shape), np.zeros(shape, dtype=np.int8)
    unanswered, unsure = np.zeros(len(numbers)), np.zeros(len(numbers), dtype=int)
    for column, (number, given) in enumerate(zip(numbers, votes, strict=True)):
        unsure[column] = len({draw.image for draw in draws.get(number, []) if draw.answers} - given.keys())
        if given:
            images = np.array(list(given))
            cells, is_certain = (place_of_image[images], column), np.isin(images, _certain_images(draws, number))
            labels[cells] = list(map(_majority, given.values()))
            found = _weighted(frame.concepts[number].strata, images, is_certain)
            strata[cells], weights[cells], unanswered[column] = found
    is_visible = np.ones(len(numbers), dtype=bool)
    truth = LabelSample(size, rows, labels, weights, strata, unsure, unanswered, is_visible, is_uniform=False)
    layers = _layers(votes, place_of_image, shape)
    return _with_reliability(truth, layers) if len(layers) > 1 else truth


def with_draws(evidence: Evidence, frame: SamplingFrame, draws: Draws, invisible: set[int]) -> Evidence:
    """The weights hold for any score on the same images, so the model needn't be the one that was reviewed."""
    row_of = {row_id: row for row, row_id in enumerate(evidence.samples.ids)}
    by_name = {name_key(concept.name): number for number, concept in enumerate(frame.concepts)}
    numbers = [by_name.get(name_key(name), -1) for name in evidence.concepts]
    rows = np.array([row_of[row_id] for row_id in frame.ids])
    truth = _sample_of(len(evidence.samples), rows, frame, draws, numbers)
    return replace(evidence, truth=replace(truth, is_visible=np.array([n not in invisible for n in numbers])))


def _require_same_subject(evidence: Evidence, frame: SamplingFrame, answers: AnswerFile) -> None:
    samples, origin = evidence.samples, evidence.samples.activations.origin
    known = set(samples.ids)
    if missing := [row_id for row_id in frame.ids if row_id not in known]:
        raise InputError(
            f"{answers.path}: was drawn from images that {origin} lacks: {some(missing, 3)}. "
            "Give the same images, with the same ids."
        )
    if {name_key(concept.name) for concept in frame.concepts}.isdisjoint(map(name_key, evidence.concepts)):
        raise InputError(
            f"{answers.path}: is about other concepts, such as {some((c.name for c in frame.concepts), 3)}. Give the "
            "model, scores or surrogate whose concepts were reviewed."
        )
    if samples.activations.ids is None and frame.about["rows"] != len(evidence.population):
        raise InputError(
            f"{answers.path}: names its images by their row among {frame.about['rows']}, and "
            f"{origin} has {len(evidence.population)} rows and no ids. Give the same rows."
        )


def _with_design(samples: Samples, frame: SamplingFrame) -> Samples:
    """Give the samples the classes, groups and split that the review was started with, where they have none."""
    image_of_row = pd.Index(frame.ids).get_indexer(samples.ids)
    is_drawable = image_of_row >= 0
    if not samples.class_names:
        codes = np.where(is_drawable, frame.codes[image_of_row], -1)
        samples = replace(samples, codes=codes, class_names=frame.about["class_names"])
    if samples.groups is None and (groups := frame.about.get("groups")) is not None:
        samples = replace(samples, groups=group_numbers(np.where(is_drawable, np.array(groups)[image_of_row], np.nan)))
    if frame.about["has_split"] and not samples.has_split:
        samples = replace(samples, is_train=~is_drawable, is_test=is_drawable, has_split=True)
    return samples


def with_review(evidence: Evidence, answers: AnswerFile) -> Evidence:
    frame = answers.frame()
    _require_same_subject(evidence, frame, answers)
    samples, population = (_with_design(each, frame) for each in (evidence.samples, evidence.population))
    return with_draws(
        replace(evidence, samples=samples, population=population), frame, answers.draws(), answers.invisible()
    )
