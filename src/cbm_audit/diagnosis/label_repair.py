"""Repair of label bias."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cbm_audit.core.errors import InputError, some
from cbm_audit.core.parallel import parallel_map, take_rows
from cbm_audit.core.seeds import at_most, fold_numbers, generator
from cbm_audit.diagnosis.evaluation import before_and_after
from cbm_audit.diagnosis.evidence import Evidence
from cbm_audit.diagnosis.measures import gather_required
from cbm_audit.models.basis import spread_of
from cbm_audit.models.classifiers import has_both_sides
from cbm_audit.models.concept_model import ConceptModel, Linear, row_marks
from cbm_audit.models.head import fit_elastic_net
from cbm_audit.models.stacking import Stack, fit_ridge, fit_stack

_FOLDS = 5
_MIN_PER_SIDE = 2
_SURROGATE_ROWS = 50_000


@dataclass(frozen=True)
class _Rows:
    """Standardised features and surrogate-trained scores of the rows that have true labels."""

    features: np.ndarray
    scores: np.ndarray
    truth: np.ndarray


def _fit(rows: _Rows, used: np.ndarray) -> Stack:
    """A concept with too few true labels keeps its surrogate-trained score, cut at that score's mean."""
    repairable = has_both_sides(rows.truth[used], _MIN_PER_SIDE)
    stack = fit_stack(rows.features[used], rows.scores[used], rows.truth[used], repairable)
    kept = np.flatnonzero(~repairable)
    stack.on_scores[kept, kept] = 1
    return stack


def _cross_fitted(rows: _Rows, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores and thresholds from a repair without its fold."""
    fold = fold_numbers(np.zeros(len(rows.truth)), _FOLDS, generator("repair folds", seed))
    scores, thresholds = np.empty((2, *rows.truth.shape))
    for number, stack in enumerate(parallel_map(partial(_fit, rows), [fold != number for number in range(_FOLDS)])):
        # Without intercepts: a fold with many positives leaves a low one behind, which would bias the pooled AUROC.
        scores[fold == number] = (stack(rows.features, rows.scores) - stack.intercepts)[fold == number]
        thresholds[fold == number] = -stack.intercepts
    return scores, thresholds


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
    ridge = fit_ridge(values, evidence.surrogate[used])
    mean = values.mean(axis=0, dtype=float)
    spread = spread_of(values)
    score_spread = spread_of(ridge.held_out)
    before = ridge.layer.standardised(np.zeros(len(score_spread)), score_spread)
    rows = _Rows((values[known] - mean) / spread, ridge.held_out[known] / score_spread, evidence.truth[used][known])
    stack = _fit(rows, np.ones(known.sum(), dtype=bool))
    on_raw = stack.on_features.T / spread
    layer = Linear(
        on_raw + stack.on_scores.T @ before.weights, stack.intercepts - on_raw @ mean + stack.on_scores.T @ before.bias
    )
    if not layer.weights.any():
        raise InputError(
            f"Neither the surrogate nor the true labels of {some(evidence.concepts)} vary. Label more rows."
        )
    test = np.flatnonzero(has_truth & evidence.rows_in("test") & ~train)
    zeros = np.zeros(len(evidence.concepts))
    unlabelled = np.where(np.isnan(evidence.surrogate[used]).all(axis=0), np.nan, 0)  # these have no "before"
    if len(test):
        tested = take_rows(evidence.activations.values, test)
        old, new, truth = before(tested), (layer(tested), zeros), evidence.truth[test]
    else:
        old, new, truth = rows.scores, _cross_fitted(rows, seed), rows.truth
    table = before_and_after(evidence.concepts, (old + unlabelled, zeros), new, truth)
    model = ConceptModel(
        evidence.concepts,
        (layer,),
        zeros,
        space=evidence.activations.space,
        evaluation=table.assign(repaired=has_both_sides(rows.truth, _MIN_PER_SIDE)),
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
