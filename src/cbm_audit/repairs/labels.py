"""Repair of label bias."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import Groups, groups_of, with_their_groups
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, fold_numbers, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.reviewed import gather_with_review
from cbm_audit.models.concept_model import ConceptModel, row_marks
from cbm_audit.repairs.evaluation import Scored, before_and_after, reviewed_before_and_after
from cbm_audit.repairs.new_head import with_new_head
from cbm_audit.repairs.starting_point import Start, midpoints, starting_point, teacher_scores
from cbm_audit.solvers.basis import spread_of
from cbm_audit.solvers.classifiers import has_both_sides
from cbm_audit.solvers.linear import Linear
from cbm_audit.solvers.stacking import Stack, fit_stack
from cbm_audit.stats.duplicates import duplicates_warning

_FOLDS = 5
_MIN_PER_SIDE = 2
_SURROGATE_ROWS = 50_000


@dataclass(frozen=True)
class _Rows:
    """Standardised features and surrogate-trained scores of the rows that have true labels."""

    features: np.ndarray
    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray  # how many rows each true label stands for
    score_cuts: np.ndarray  # (K,) the thresholds of those scores
    groups: Groups

    @property
    def repairable(self) -> np.ndarray:
        return has_both_sides(self.truth, _MIN_PER_SIDE)


def _fit(rows: _Rows, used: np.ndarray) -> Stack:
    """A concept with too few true labels keeps its surrogate-trained score."""
    truth = rows.truth[used]
    stack = fit_stack(rows.features[used], rows.scores[used], truth, rows.repairable & has_both_sides(truth))
    kept = np.flatnonzero(~rows.repairable)
    stack.on_scores[kept, kept] = 1
    return stack


def _cuts(rows: _Rows, unseen: np.ndarray, used: np.ndarray) -> np.ndarray:
    """From cross-fitted scores, since a fit's own rows score more extremely than new ones."""
    return np.where(rows.repairable, midpoints(unseen[used], rows.truth[used], rows.weights[used]), rows.score_cuts)


def _cross_fitted(rows: _Rows, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores from a repair without its fold, and its thresholds from the other folds' scores."""
    fold = fold_numbers(np.zeros(len(rows.truth)), _FOLDS, generator("repair folds", seed), rows.groups)
    others = [fold != number for number in range(_FOLDS)]
    scores = np.empty(rows.truth.shape)
    for used, stack in zip(others, parallel_map(partial(_fit, rows), others), strict=True):
        scores[~used] = stack(rows.features[~used], rows.scores[~used])
    return scores, np.array([_cuts(rows, scores, used) for used in others])[fold]


def _labels_to_fit(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows to fit on, their true labels, and those labels' weights. A review's answers count whatever the split.

    Its rows were chosen by their scores, which biases no regression of the label on the same activations. So the
    weights serve only the thresholds and the evaluation.
    """
    if not evidence.review:
        rows = np.flatnonzero(evidence.is_train & evidence.has_true_labels)
        return rows, evidence.truth[rows], np.ones((len(rows), 1))
    samples = {concept: sample for concept, sample in enumerate(evidence.review) if sample and sample.is_visible}
    rows = np.unique(np.concatenate([np.empty(0, dtype=int), *(sample.rows for sample in samples.values())]))
    truth, weights = np.full((2, len(rows), len(evidence.concepts)), np.nan)
    for concept, sample in samples.items():
        places = np.searchsorted(rows, sample.rows)
        truth[places, concept], weights[places, concept] = sample.present, sample.weights
    return rows, truth, weights


def _require_enough(evidence: Evidence, known: np.ndarray) -> None:
    count = len(known if evidence.groups is None else np.unique(evidence.groups[known]))
    if count < 2 * _FOLDS:
        unit = "rows" if evidence.groups is None else "groups"
        raise InputError(
            f"A repair needs true labels for at least {2 * _FOLDS} training {unit}, and got {count}. "
            "`cbm-audit sheet` draws rows to label."
        )


def _evaluation(
    evidence: Evidence, start: Start, after: Linear, rows: _Rows, unseen: Scored, known: np.ndarray
) -> pd.DataFrame:
    """On the test rows if any has true labels, and else on the cross-fitted scores of the `known` positions."""
    test = np.flatnonzero(evidence.is_judged & ~evidence.is_train)
    if len(test):
        tested = evidence.rows(test)
        old_scores, new = start.layer(tested), (after(tested), np.zeros(len(evidence.concepts)))
    else:
        test, old_scores, new = known, rows.scores, unseen
    if evidence.surrogate:
        has_no_before = np.isnan(evidence.surrogate.scores[evidence.is_train]).all(axis=0)
        old = np.where(has_no_before, np.nan, old_scores), start.cuts
    else:
        old = evidence.scores[test], evidence.thresholds
    if not evidence.review:
        return before_and_after(evidence.concepts, old, new, evidence.truth[test], groups_of(evidence.units, test))
    samples = [
        replace(sample, rows=np.searchsorted(known, sample.rows)) if sample and sample.is_visible else None
        for sample in evidence.review
    ]
    return reviewed_before_and_after(evidence.concepts, old, new, samples)


def _marks(evidence: Evidence, rows: np.ndarray) -> frozenset[str]:
    """Of those rows and the rest of their groups."""
    marked = with_their_groups(evidence.groups, np.isin(np.arange(len(evidence)), rows))
    return frozenset(row_marks(evidence.rows(np.flatnonzero(marked))))


def _remembering(model: ConceptModel, evidence: Evidence, known: np.ndarray, truth: np.ndarray) -> ConceptModel:
    """With the rows that it was fitted on, also in earlier repairs. A review has other rows for each concept."""
    earlier = evidence.model.fitted_rows if evidence.model else frozenset()
    own = [_marks(evidence, known[~np.isnan(labels)]) | earlier for labels in truth.T] if evidence.review else []
    return replace(model, fitted_rows=_marks(evidence, known) | earlier, fitted_by_concept=tuple(own))


def mend(evidence: Evidence, seed: int) -> ConceptModel:
    """Starts from the surrogate, or without one from the model. Fits on the training rows."""
    known, truth, weights = _labels_to_fit(evidence)
    _require_enough(evidence, known)
    labelled = np.flatnonzero(evidence.is_train & ~np.isnan(teacher_scores(evidence)).all(axis=1))
    used = np.union1d(at_most(labelled, _SURROGATE_ROWS, generator("repair rows", seed)), known)
    values, places = evidence.rows(used), np.searchsorted(used, known)
    start = starting_point(evidence, used, values, seed)
    mean, spread = values.mean(axis=0, dtype=float), spread_of(values)
    features, groups = (values[places] - mean) / spread, groups_of(evidence.groups, known)
    rows = _Rows(features, start.scores[places], truth, weights, start.cuts, groups)

    everything = np.ones(len(known), dtype=bool)
    stack, unseen = _fit(rows, everything), _cross_fitted(rows, seed)
    on_raw = stack.on_features.T / spread
    bias = stack.on_scores.T @ start.layer.bias - on_raw @ mean - _cuts(rows, unseen[0], everything)
    layer = Linear(on_raw + stack.on_scores.T @ start.layer.weights, bias)
    if not layer.weights.any():
        raise InputError(
            f"Neither the surrogate nor the true labels of {some(evidence.concepts)} vary. Label more rows."
        )
    has_threshold = rows.repairable | ~np.isnan(evidence.thresholds) | (evidence.surrogate is not None)
    model = ConceptModel(
        evidence.concepts,
        (layer,),
        np.where(has_threshold, 0.0, np.nan),
        space=evidence.activations.space,
        evaluation=_evaluation(evidence, start, layer, rows, unseen, known).assign(repaired=rows.repairable),
    )
    return with_new_head(_remembering(model, evidence, known, truth), evidence, seed)


def dependence_warning(evidence: Evidence) -> str | None:
    """Near copies among the rows with true labels would make any repair look like a success."""
    return duplicates_warning(evidence.activations.values, _labels_to_fit(evidence)[0], evidence.groups)


def repair(
    activations: Any,
    surrogate: Any = None,
    truth: Any = None,
    *,
    classes: Any = None,
    split: Any = None,
    seed: int = 0,
    groups: Any = None,
    model: Any = None,
) -> ConceptModel:
    """Combine a labeller's many labels, or a `model`, with a few true labels into a better linear projection.

    `truth` may be a review's folder. The result's `.evaluation` compares it with the model, or with a projection
    trained on the surrogate alone, on rows whose labels the repair never saw. A concept is present where its score is
    above 0. It has a head if `classes` is given or the model has one. With `split`, only training rows are fitted on.
    `groups` gives each row's patient, scene or other cluster.
    """
    if truth is None:
        raise InputError("truth is needed, and is None.")
    if (surrogate is None) == (model is None):
        raise InputError("A repair starts from a surrogate or from a model. Give exactly one of them.")
    given = {"surrogate": surrogate, "model": model, "classes": classes, "split": split, "groups": groups}
    evidence = gather_with_review(activations, truth=truth, **given)
    for warning in filter(None, [*evidence.notes, dependence_warning(evidence)]):
        warnings.warn(warning, stacklevel=2)
    return mend(evidence, seed)
