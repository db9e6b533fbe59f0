"""Scores of a method on rows that its fit left out."""

from functools import partial

import numpy as np

from cbm_audit.core.folds import FOLDS
from cbm_audit.core.parallel import parallel_map
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import aligned, with_samples
from cbm_audit.models.concept_model import ConceptModel
from cbm_audit.solvers.basis import spread_of
from cbm_audit.training.method import Trainer


def centre_and_spread(model: ConceptModel, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(K,) each: the threshold, or without one the mean score, and the scores' spread."""
    return np.where(np.isnan(model.thresholds), scores.mean(axis=0), model.thresholds), spread_of(scores)


def _without(task: Evidence, concepts: list[str], train: Trainer, fold: np.ndarray, number: int) -> np.ndarray:
    refit = train(with_samples(task, is_train=(fold >= 0) & (fold != number), is_test=fold == number)).model
    scores = refit.concept_scores(task.samples.activations)
    centres, spreads = centre_and_spread(refit, scores)
    return aligned((scores[fold == number] - centres) / spreads, refit.concept_names, concepts)


def out_of_fold_scores(task: Evidence, concepts: list[str], train: Trainer, fold: np.ndarray) -> np.ndarray:
    """(N, K) in spreads above the threshold, so that those of different fits can be pooled. Fold -1 gets NaN."""
    scores = np.full((len(fold), len(concepts)), np.nan)
    for number, own in enumerate(parallel_map(partial(_without, task, concepts, train, fold), range(FOLDS))):
        scores[fold == number] = own
    return scores
