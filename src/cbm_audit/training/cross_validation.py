"""Scores of a method on rows that its fit left out."""

import numpy as np

from cbm_audit.core.folds import Folds
from cbm_audit.core.groups import groups_of
from cbm_audit.core.seeds import generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import aligned, with_samples
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.basis import spread_of
from cbm_audit.training.method import Trainer


def _centre_and_spread(model: ConceptModel, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (K,) each: the threshold, or without one the mean score, and the scores' spread."""
    return np.where(np.isnan(model.thresholds), scores.mean(axis=0), model.thresholds), spread_of(scores)


def cross_validate(
    model: ConceptModel, task: Evidence, train: Trainer, fitted: np.ndarray, seed: int
) -> tuple[np.ndarray, Folds]:
    """Fit the model's method again without each fold of the rows in the (N,) mask `fitted`.

    Returns those rows' out-of-fold scores, and their folds. Each refit is put on the model's own scale, by its
    threshold and spread, so that the scores can be pooled.
    """
    samples, rows = task.samples, np.flatnonzero(fitted)
    folds = Folds.random(len(rows), generator("fit folds", seed), groups_of(samples.groups, rows), samples.codes[rows])

    def refit_without(fold: np.ndarray) -> np.ndarray:
        is_left_out = np.isin(np.arange(len(samples)), rows[fold])
        refit = train(with_samples(task, is_train=fitted & ~is_left_out, is_test=is_left_out)).model
        scores = refit.concept_scores(samples.activations)
        centres, spreads = _centre_and_spread(refit, scores)
        return aligned((scores[is_left_out] - centres) / spreads, refit.concept_names, model.concept_names)

    centres, spreads = _centre_and_spread(model, model.concept_scores(samples.activations))
    return centres + folds.out_of_fold(refit_without) * np.where(np.isinf(spreads), 0, spreads), folds
