"""A model's scores beside the true labels that judge them."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import padded
from cbm_audit.core.groups import Groups
from cbm_audit.data.label_sample import LabelSample
from cbm_audit.evidence.evidence import Evidence


@dataclass(frozen=True, eq=False)
class HeldOut:
    truth: LabelSample  # of n rows
    scores: np.ndarray  # (n, K); NaN for a concept that the model lacks
    thresholds: np.ndarray  # (K,)


def held_out(evidence: Evidence, clusters: Groups = None, judges: np.ndarray | None = None) -> HeldOut:
    """Return the labels and scores within the (N, K) or (N, 1) mask `judges`, or else those of the test rows."""
    judges = evidence.samples.is_test[:, None] if judges is None else judges
    truth = evidence.truth.with_groups(clusters).among(judges[evidence.truth.rows])
    count, scores = len(evidence.concepts), evidence.scores
    values = np.asfortranarray(padded(scores.values[truth.rows], count))  # statistics take a column at a time
    return HeldOut(truth, values, np.where(truth.is_graded, np.nan, padded(scores.thresholds, count)))
