"""What a model was fitted on can't also judge it: it would pass on pure noise."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from cbm_audit.core.arrays import unknown
from cbm_audit.core.errors import some
from cbm_audit.core.groups import with_their_groups
from cbm_audit.data.fitted import Matches
from cbm_audit.data.samples import Samples
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.held_out import can_judge
from cbm_audit.models.concept_model import ConceptModel

_MIN_ROWS_FOR_OWN_HEAD = 30
_TOP_ROWS, _TOP_LEVEL = 30, 1e-4


def fitted_rows(model: ConceptModel, samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows, with their groups, that trained its concepts, (N, U) or (N, 1), and its head, (N,)."""
    for_concepts, for_head = np.zeros((len(samples), 1), dtype=bool), np.zeros(len(samples), dtype=bool)
    for record in model.fitted:
        seen = record.match(samples.activations).any(np.column_stack([record.for_concepts, record.for_head]))
        seen = with_their_groups(samples.groups, seen)
        for_concepts, for_head = for_concepts | seen[:, :-1], for_head | seen[:, -1]
    return for_concepts, for_head


def fitted_held_rows(model: ConceptModel, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The same for the rows in memory, whose groups may have been fitted on through rows that aren't."""
    samples, population = evidence.samples, evidence.population
    if population.groups is None or len(samples) == len(population):
        return fitted_rows(model, samples)
    groups, group_of_row = np.unique(population.groups[samples.positions], return_inverse=True)
    for_concepts, for_head = np.zeros((len(groups), 1), dtype=bool), np.zeros(len(groups), dtype=bool)
    for record in model.fitted:
        matches = record.match(population.activations)
        found = population.groups[matches.rows]
        is_held = np.isin(found, groups)
        by_group = Matches(len(groups), np.searchsorted(groups, found[is_held]), matches.entries[is_held])
        seen = by_group.any(np.column_stack([record.for_concepts, record.for_head]))
        for_concepts, for_head = for_concepts | seen[:, :-1], for_head | seen[:, -1]
    return for_concepts[group_of_row], for_head[group_of_row]


def _rows_judging(evidence: Evidence) -> np.ndarray:
    """(n,) how many true labels of each labelled row can judge the model."""
    return (~np.isnan(evidence.truth.labels) & can_judge(evidence)[evidence.truth.rows]).sum(axis=1)


def _lost_their_top_rows(evidence: Evidence, is_fitted: np.ndarray) -> list[str]:
    """The concepts whose fitted test rows gather at the top of the score, as a review's do. The mask is (N, U or 1)."""
    is_test, names = evidence.samples.is_test, evidence.scores.names
    if is_test.sum() < _TOP_ROWS or not is_fitted[is_test].any():
        return []
    scores = evidence.scores.values[is_test]
    fitted = np.broadcast_to(is_fitted[is_test], scores.shape)
    top = np.argpartition(-scores, _TOP_ROWS - 1, axis=0)[:_TOP_ROWS]
    count = np.take_along_axis(fitted, top, axis=0).sum(axis=0)
    p_values = bdtrc(count - 1, _TOP_ROWS, fitted.mean(axis=0))
    return sorted(compress(names, (p_values < _TOP_LEVEL) & (count >= _TOP_ROWS / 4)))


def without_fitted_rows(evidence: Evidence) -> Evidence:
    """Those rows and their groups stop being held out.

    In the population, only rows that the model's own head never saw stay test rows. If too few do, none does.
    """
    model, samples, population = evidence.model, evidence.samples, evidence.population
    if model is None or not model.fitted or evidence.cross_validated:
        return evidence
    for_concepts, for_head = fitted_rows(model, population)
    own = for_concepts[samples.positions]
    unfitted = replace(evidence, samples=replace(samples, is_test=samples.is_test & ~own.all(axis=1)))
    if own.shape[1] > 1:
        unfitted = replace(unfitted, is_fitted=np.pad(own, ((0, 0), (0, len(evidence.concepts) - own.shape[1]))))
    notes = list(evidence.notes)
    before, after = _rows_judging(evidence), _rows_judging(unfitted)
    if seen := (after < before).sum():
        notes.append(
            f"The model was fitted on the true labels of {seen} of these rows or their groups, or on a labeller's, so "
            f"a concept is judged on at most {np.count_nonzero(after)} rows. For more, start a new review or label a "
            "new sheet; given the model, both leave these out."
        )
    if depleted := _lost_their_top_rows(evidence, own):
        notes.append(
            f"For {some(depleted, 3)}, the model was fitted on many of the test rows that score highest. The others "
            "understate its precision, so judge it on new images."
        )
    if seen and not after.any() and model.evaluation is not None:
        notes.append("The model's own evaluation (evaluation.csv, or `.evaluation`) has its verdicts on held-out rows.")
    tests_the_head = population.is_test & ~for_head & ~for_concepts.all(axis=1)
    is_mostly_seen = tests_the_head.sum() < min(_MIN_ROWS_FOR_OWN_HEAD, population.is_test.sum())
    if model.head and is_mostly_seen and (samples.codes >= 0).any():
        notes.append("The model's head was fitted on these rows, so its own class accuracy can't be measured on them.")
    if evidence.surrogate and model.is_repaired:
        notes.append("This model was repaired, so the surrogate's faults don't count against it.")
    return replace(
        unfitted, population=replace(population, is_test=tests_the_head & ~is_mostly_seen), notes=tuple(notes)
    )


def cross_validated_scores(model: ConceptModel, samples: Samples) -> np.ndarray:
    """(N, U) the scores that the model's fit recorded from refits without each row; NaN where it has none.

    They don't count if the rows come in groups that its folds split.
    """
    for record in model.fitted:
        if record.scores is not None and record.folds is not None:
            matches = record.match(samples.activations)
            folds = matches.take(record.folds, -1)
            if (
                samples.groups is None
                or pd.Series(folds)[folds >= 0].groupby(samples.groups[folds >= 0]).nunique().le(1).all()
            ):
                return matches.take(record.scores, np.nan)
    return unknown(len(samples), len(model.concept_names))


def with_cross_validation(evidence: Evidence, needed: float) -> Evidence:
    """Where a split's test rows have fewer than `needed` true labels, those scores let its training rows judge too."""
    model, samples, is_labelled = evidence.model, evidence.samples, evidence.truth.is_labelled
    tested = (samples.is_test & is_labelled).sum()
    if model is None or not samples.has_split or not evidence.truth.is_uniform or not 0 < tested < needed:
        return evidence
    refits = cross_validated_scores(model, samples)
    added = samples.is_train & is_labelled & ~np.isnan(refits).all(axis=1)
    if not added.any():
        return evidence
    note = (
        f"Only {tested} test rows have true labels. So {added.sum()} training rows judge the model too, each by its "
        "score from a refit that left it out. The verdicts are those of the method on these data, more than of the one "
        "saved model."
    )
    return replace(
        evidence,
        samples=replace(samples, is_test=samples.is_test | added),
        scores=replace(evidence.scores, values=np.where(added[:, None], refits, evidence.scores.values)),
        is_fitted=None if evidence.is_fitted is None else evidence.is_fitted & ~added[:, None],
        notes=(*evidence.notes, note),
    )
