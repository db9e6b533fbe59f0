"""The one place that decides which true labels may judge a model."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import padded
from cbm_audit.core.groups import Groups
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.class_level import class_level_weight, independent_clusters


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The labels of test rows that the model wasn't fitted on, and its scores for those n rows."""

    truth: LabelSample
    scores: np.ndarray  # (n, K); NaN for a concept that the model lacks
    thresholds: np.ndarray  # (K,)


def class_level_weight_of(evidence: Evidence) -> float:
    """How far the true labels are those of classes. Answers that were drawn by score can't show it."""
    truth = evidence.truth
    return class_level_weight(truth.labels, evidence.samples.codes[truth.rows]) if truth.is_uniform else 0.0


def clusters_of(evidence: Evidence) -> Groups:
    """(N,) what counts as one observation in intervals and tests. Folds and splits go by the groups alone."""
    return independent_clusters(evidence.samples.codes, evidence.samples.groups, class_level_weight_of(evidence))


def can_judge(evidence: Evidence) -> np.ndarray:
    """(N, K), or (N, 1) if all concepts are alike: the test rows that the concept wasn't fitted on."""
    is_test = evidence.samples.is_test[:, None]
    return is_test if evidence.is_fitted is None else is_test & ~evidence.is_fitted


def held_out(evidence: Evidence, clusters: Groups = None) -> HeldOut:
    truth = evidence.truth.with_groups(clusters).among(can_judge(evidence)[evidence.truth.rows])
    count, scores = len(evidence.concepts), evidence.scores
    values = np.asfortranarray(padded(scores.values[truth.rows], count))  # statistics take a column at a time
    return HeldOut(truth, values, padded(scores.thresholds, count))
