"""One order of the rows, whatever order they came in, so that samples, folds and permutations don't depend on it."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.parallel import map_rows
from cbm_audit.evidence.consensus import with_ties_broken_anew
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import subset
from cbm_audit.stats.ranks import normal_scores

_MAX_CELLS = 2**26  # more activations stay where they are, and in their order


def _sums(block: np.ndarray) -> np.ndarray:
    return block.sum(axis=1, dtype=np.float64)


def _content(evidence: Evidence) -> np.ndarray:
    """(N,) a number for each row that depends neither on the order of columns nor on the scale of any score."""
    if evidence.samples.width:
        return map_rows(_sums, evidence.samples.activations.values)
    return _sums(np.nan_to_num(normal_scores(evidence.scores.values), nan=9))


def in_standard_order(evidence: Evidence) -> Evidence:
    samples = evidence.samples
    if len(samples) * samples.width > _MAX_CELLS:
        return evidence
    labels = np.full(len(samples), -1.0)
    labels[evidence.truth.rows] = known_mean(evidence.truth.labels, axis=1)
    ties = np.array(samples.activations.ids or np.zeros(len(samples))), labels, samples.is_test, samples.codes
    ordered = subset(evidence, np.lexsort((*ties, _content(evidence))))
    auxiliary = evidence.auxiliary and in_standard_order(evidence.auxiliary)
    return replace(ordered, truth=with_ties_broken_anew(ordered.truth), auxiliary=auxiliary)
