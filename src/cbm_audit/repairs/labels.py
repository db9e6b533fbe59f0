"""Repair of label bias."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.groups import Groups, count_groups, groups_of, with_their_groups
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, fold_numbers, generator
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import known_mean
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.gather import gather_required
from cbm_audit.methods.basis import spread_of
from cbm_audit.methods.classifiers import has_both_sides
from cbm_audit.methods.concept_model import ConceptModel, Linear, row_marks
from cbm_audit.methods.head import fit_elastic_net
from cbm_audit.methods.stacking import RidgeFit, Stack, fit_ridge, fit_stack
from cbm_audit.metrics.duplicates import duplicates_warning
from cbm_audit.metrics.probes import fit_ridge_by_folds
from cbm_audit.repairs.evaluation import Scored, before_and_after

_FOLDS = 5
_MIN_PER_SIDE = 2
_SURROGATE_ROWS = 50_000
_MARKED_HEAD_ROWS = 5000


@dataclass(frozen=True)
class _Rows:
    """Standardised features and surrogate-trained scores of the rows that have true labels."""

    features: np.ndarray
    scores: np.ndarray
    truth: np.ndarray
    score_cuts: np.ndarray  # (K,) the thresholds of those scores
    groups: Groups

    @property
    def repairable(self) -> np.ndarray:
        return has_both_sides(self.truth, _MIN_PER_SIDE)


def _midpoints(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Halfway between the mean scores of present and absent. The overall mean would cut a rare concept's negatives."""
    sides = [known_mean(np.where(labels == value, scores, np.nan), axis=0) for value in (0, 1)]
    return np.nan_to_num((sides[0] + sides[1]) / 2)


def _fit(rows: _Rows, used: np.ndarray) -> Stack:
    """A concept with too few true labels keeps its surrogate-trained score."""
    truth = rows.truth[used]
    stack = fit_stack(rows.features[used], rows.scores[used], truth, rows.repairable & has_both_sides(truth))
    kept = np.flatnonzero(~rows.repairable)
    stack.on_scores[kept, kept] = 1
    return stack


def _cuts(rows: _Rows, unseen: np.ndarray, used: np.ndarray) -> np.ndarray:
    """From cross-fitted scores, since a fit's own rows score more extremely than new ones."""
    return np.where(rows.repairable, _midpoints(unseen[used], rows.truth[used]), rows.score_cuts)


def _cross_fitted(rows: _Rows, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores from a repair without its fold, and its thresholds from the other folds' scores."""
    fold = fold_numbers(np.zeros(len(rows.truth)), _FOLDS, generator("repair folds", seed), rows.groups)
    others = [fold != number for number in range(_FOLDS)]
    scores = np.empty(rows.truth.shape)
    for used, stack in zip(others, parallel_map(partial(_fit, rows), others), strict=True):
        scores[~used] = stack(rows.features[~used], rows.scores[~used])
    return scores, np.array([_cuts(rows, scores, used) for used in others])[fold]


def _require_enough(evidence: Evidence) -> None:
    labelled = evidence.is_train & evidence.has_true_labels
    if (count := count_groups(evidence.groups, labelled)) < 2 * _FOLDS:
        unit = "rows" if evidence.groups is None else "groups"
        raise InputError(
            f"A repair needs true labels for at least {2 * _FOLDS} training {unit}, and got {count}. "
            "`cbm-audit sheet` draws rows to label."
        )


def _surrogate_fit(values: np.ndarray, surrogate: np.ndarray, groups: Groups, seed: int) -> RidgeFit:
    """Leaving one row out isn't enough where the rest of its group stays in."""
    if groups is None:
        return fit_ridge(values, surrogate)
    fold = fold_numbers(np.zeros(len(values)), _FOLDS, generator("surrogate folds", seed), groups)
    return RidgeFit(*fit_ridge_by_folds(values, surrogate, fold))


def _evaluation(
    evidence: Evidence, before: Linear, after: Linear, rows: _Rows, unseen: Scored, known: np.ndarray
) -> pd.DataFrame:
    """On the test rows if any has true labels, and else on the cross-fitted scores of the `known` positions."""
    test = np.flatnonzero(evidence.is_judged & ~evidence.is_train)
    if len(test):
        tested = evidence.rows(test)
        old, new = before(tested), (after(tested), np.zeros(len(evidence.concepts)))
    else:
        test, old, new = known, rows.scores, unseen
    has_no_before = np.isnan(evidence.labeller().scores[evidence.is_train]).all(axis=0)
    old = np.where(has_no_before, np.nan, old)
    units = groups_of(evidence.units, test)
    table = before_and_after(evidence.concepts, (old, rows.score_cuts), new, evidence.truth[test], units)
    return table.assign(repaired=rows.repairable)


def mend(evidence: Evidence, seed: int) -> ConceptModel:
    """Fits on the training rows."""
    _require_enough(evidence)
    has_truth = evidence.is_train & evidence.has_true_labels
    labelled = np.flatnonzero(evidence.is_train & ~np.isnan(evidence.labeller().scores).all(axis=1))
    used = np.union1d(at_most(labelled, _SURROGATE_ROWS, generator("repair rows", seed)), np.flatnonzero(has_truth))
    values, known, surrogate = evidence.rows(used), has_truth[used], evidence.labeller().scores[used]

    ridge = _surrogate_fit(values, surrogate, groups_of(evidence.groups, used), seed)
    mean, spread, score_spread = values.mean(axis=0, dtype=float), spread_of(values), spread_of(ridge.held_out)
    before, scores = ridge.layer.standardised(np.zeros(len(score_spread)), score_spread), ridge.held_out / score_spread
    score_cuts = _midpoints(scores, presence(surrogate, known_mean(surrogate, axis=0)))
    truth, groups = evidence.truth[has_truth], groups_of(evidence.groups, has_truth)
    rows = _Rows((values[known] - mean) / spread, scores[known], truth, score_cuts, groups)

    everything = np.ones(known.sum(), dtype=bool)
    stack, unseen = _fit(rows, everything), _cross_fitted(rows, seed)
    on_raw = stack.on_features.T / spread
    bias = stack.on_scores.T @ before.bias - on_raw @ mean - _cuts(rows, unseen[0], everything)
    layer = Linear(on_raw + stack.on_scores.T @ before.weights, bias)
    if not layer.weights.any():
        raise InputError(
            f"Neither the surrogate nor the true labels of {some(evidence.concepts)} vary. Label more rows."
        )
    fitted = np.flatnonzero(with_their_groups(evidence.groups, has_truth))
    model = ConceptModel(
        evidence.concepts,
        (layer,),
        np.zeros(len(evidence.concepts)),
        space=evidence.activations.space,
        evaluation=_evaluation(evidence, before, layer, rows, unseen, used[known]),
        fitted_rows=frozenset(row_marks(evidence.rows(fitted))),
    )
    return _with_head(model, evidence, seed)


def _with_head(model: ConceptModel, evidence: Evidence, seed: int) -> ConceptModel:
    if not evidence.class_names:
        return model
    rows = np.flatnonzero(evidence.is_train & (evidence.codes >= 0))
    if len(set(evidence.codes[rows])) < 2:
        raise InputError("classes: the training rows hold fewer than two classes. Give more, or leave classes out.")
    scores = model.concept_scores(evidence.activations)[rows]
    head = fit_elastic_net(scores, evidence.codes[rows], len(evidence.class_names))
    marked = at_most(rows, _MARKED_HEAD_ROWS, generator("head rows", seed))
    return replace(model.with_head(head, evidence.class_names), head_rows=frozenset(row_marks(evidence.rows(marked))))


def dependence_warning(evidence: Evidence) -> str | None:
    """Near copies among the rows with true labels would make any repair look like a success."""
    return duplicates_warning(evidence.activations.values, np.flatnonzero(evidence.has_true_labels), evidence.groups)


def repair(
    activations: Any,
    surrogate: Any,
    truth: Any,
    *,
    classes: Any = None,
    split: Any = None,
    seed: int = 0,
    groups: Any = None,
) -> ConceptModel:
    """Combine many surrogate labels with a few true ones into a better linear projection.

    The model's `.evaluation` compares it with a projection trained on the surrogate alone, on rows whose labels the
    repair never saw. A concept is present where its score is above 0. It has a head if `classes` is given.
    With `split`, only training rows are fitted on. `groups` gives each row's patient, scene or other cluster.
    """
    required = {"surrogate": surrogate, "truth": truth}
    evidence = gather_required(activations, required, classes=classes, split=split, groups=groups)
    if warning := dependence_warning(evidence):
        warnings.warn(warning, stacklevel=2)
    return mend(evidence, seed)
