"""A study's model as the audit sees it: on its test rows, or cross-validated where those are too few."""

from dataclasses import replace
from functools import partial

import numpy as np

from cbm_audit.core.groups import count_groups
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import fold_numbers, generator
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.experiments.training import Trainer
from cbm_audit.methods.basis import spread_of
from cbm_audit.methods.concept_model import ConceptModel

MIN_TEST_ROWS = 200
_FOLDS = 5


def model_evidence(task: Evidence, model: ConceptModel, train: Trainer, seed: int) -> Evidence:
    """`train` fits the model again. `task` holds the labeller that it was trained on, if any."""
    seen = task.with_model(model)
    usable = task.is_train | task.is_test
    labelled = usable & seen.has_true_labels
    would_gain = labelled.sum() > seen.is_judged.sum() and count_groups(task.groups, labelled) >= 2 * _FOLDS
    if seen.is_judged.sum() >= MIN_TEST_ROWS or not would_gain:
        return seen

    strata = np.where(labelled, task.codes + 1, -1)
    fold = np.where(usable, fold_numbers(strata, _FOLDS, generator("audit folds", seed), task.groups), -1)
    refits = parallel_map(partial(_scores_without, task, model.concept_names, train, fold), range(_FOLDS))
    scores = np.full(seen.scores.shape, np.nan)
    for number, refit in enumerate(refits):
        scores[fold == number] = refit
    note = (
        f"Only {seen.is_judged.sum()} test images have true labels, so the model was fitted again {_FOLDS} times, and "
        f"each of {labelled.sum()} labelled images was scored by the fit that left it out. The verdicts are those of "
        "the method on this dataset, more than of the one saved model."
    )
    return replace(
        seen,
        scores=scores,
        thresholds=np.where(np.isnan(model.thresholds), np.nan, 0),
        model=replace(model, head=None, class_names=None),
        cross_validated=True,
        is_train=usable,
        is_test=usable,
        has_split=False,
        notes=(*seen.notes, note),
    )


def _scores_without(task: Evidence, concepts: list[str], train: Trainer, fold: np.ndarray, number: int) -> np.ndarray:
    """One fold's scores, as spreads above the threshold, so that those of different fits can be pooled."""
    refit = train(replace(task, is_train=(fold >= 0) & (fold != number), is_test=fold == number)).model
    seen = task.with_model(refit)
    centres = np.where(np.isnan(refit.thresholds), seen.scores.mean(axis=0), refit.thresholds)
    return seen.aligned((seen.scores[fold == number] - centres) / spread_of(seen.scores), concepts)
