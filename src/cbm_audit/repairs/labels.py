"""Repair of label bias."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.parallel import parallel_map, take_rows
from cbm_audit.core.seeds import at_most, fold_numbers, generator
from cbm_audit.core.thresholds import presence
from cbm_audit.core.types import known_mean
from cbm_audit.evidence.gather import Evidence, gather_required
from cbm_audit.methods.basis import spread_of
from cbm_audit.methods.classifiers import has_both_sides
from cbm_audit.methods.concept_model import ConceptModel, Linear, row_marks
from cbm_audit.methods.head import fit_elastic_net
from cbm_audit.methods.stacking import Stack, fit_ridge, fit_stack
from cbm_audit.repairs.evaluation import before_and_after

_FOLDS = 5
_MIN_PER_SIDE = 2
_SURROGATE_ROWS = 50_000


@dataclass(frozen=True)
class _Rows:
    """Standardised features and surrogate-trained scores of the rows that have true labels."""

    features: np.ndarray
    scores: np.ndarray
    truth: np.ndarray
    score_cuts: np.ndarray  # (K,) the thresholds of those scores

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
    fold = fold_numbers(np.zeros(len(rows.truth)), _FOLDS, generator("repair folds", seed))
    others = [fold != number for number in range(_FOLDS)]
    scores = np.empty(rows.truth.shape)
    for used, stack in zip(others, parallel_map(partial(_fit, rows), others), strict=True):
        scores[~used] = stack(rows.features[~used], rows.scores[~used])
    return scores, np.array([_cuts(rows, scores, used) for used in others])[fold]


def mend(evidence: Evidence, seed: int) -> ConceptModel:
    """Fits on the training rows. Evaluates on the test rows if any has true labels, and else by cross-fitting."""
    assert evidence.surrogate is not None and evidence.truth is not None
    train, has_truth = evidence.rows_in("train"), ~np.isnan(evidence.truth).all(axis=1)
    if (train & has_truth).sum() < 2 * _FOLDS:
        raise InputError(
            f"A repair needs true labels for at least {2 * _FOLDS} training rows, and got "
            f"{(train & has_truth).sum()}. `cbm-audit sheet` draws rows to label."
        )
    labelled = np.flatnonzero(train & ~np.isnan(evidence.surrogate).all(axis=1))
    used = np.union1d(
        at_most(labelled, _SURROGATE_ROWS, generator("repair rows", seed)), np.flatnonzero(train & has_truth)
    )
    values, known = take_rows(evidence.activations.values, used), has_truth[used]
    surrogate = evidence.surrogate[used]
    ridge = fit_ridge(values, surrogate)
    mean, spread, score_spread = values.mean(axis=0, dtype=float), spread_of(values), spread_of(ridge.held_out)
    before, scores = ridge.layer.standardised(np.zeros(len(score_spread)), score_spread), ridge.held_out / score_spread
    score_cuts = _midpoints(scores, presence(surrogate, known_mean(surrogate, axis=0)))
    rows = _Rows((values[known] - mean) / spread, scores[known], evidence.truth[used][known], score_cuts)
    everything = np.ones(known.sum(), dtype=bool)
    stack, unseen = _fit(rows, everything), _cross_fitted(rows, seed)
    on_raw = stack.on_features.T / spread
    bias = stack.on_scores.T @ before.bias - on_raw @ mean - _cuts(rows, unseen[0], everything)
    layer = Linear(on_raw + stack.on_scores.T @ before.weights, bias)
    if not layer.weights.any():
        raise InputError(
            f"Neither the surrogate nor the true labels of {some(evidence.concepts)} vary. Label more rows."
        )
    test = np.flatnonzero(has_truth & evidence.rows_in("test") & ~train)
    zeros = np.zeros(len(evidence.concepts))
    unlabelled = np.where(np.isnan(surrogate).all(axis=0), np.nan, 0)  # these have no "before"
    if len(test):
        tested = take_rows(evidence.activations.values, test)
        old, new, truth = before(tested), (layer(tested), zeros), evidence.truth[test]
    else:
        old, new, truth = rows.scores, unseen, rows.truth
    table = before_and_after(evidence.concepts, (old + unlabelled, score_cuts), new, truth)
    model = ConceptModel(
        evidence.concepts,
        (layer,),
        zeros,
        space=evidence.activations.space,
        evaluation=table.assign(repaired=rows.repairable),
        fitted_rows=frozenset(row_marks(values[known])),
    )
    return _with_head(model, evidence)


def _with_head(model: ConceptModel, evidence: Evidence) -> ConceptModel:
    if evidence.codes is None:
        return model
    rows = evidence.rows_in("train") & (evidence.codes >= 0)
    if len(set(evidence.codes[rows])) < 2:
        raise InputError("classes: the training rows hold fewer than two classes. Give more, or leave classes out.")
    head = fit_elastic_net(
        model.concept_scores(evidence.activations)[rows], evidence.codes[rows], len(evidence.class_names)
    )
    return model.with_head(head, evidence.class_names)


def repair(
    activations: Any, surrogate: Any, truth: Any, *, classes: Any = None, split: Any = None, seed: int = 0
) -> ConceptModel:
    """Combine many surrogate labels with a few true ones into a better linear projection.

    The model's `.evaluation` compares it with a projection trained on the surrogate alone, on rows whose labels the
    repair never saw. A concept is present where its score is above 0. It has a head if `classes` is given.
    With `split`, only training rows are fitted on.
    """
    return mend(
        gather_required(activations, {"surrogate": surrogate, "truth": truth}, classes=classes, split=split), seed
    )
