"""Arranging the rows: copies share a group, and the order of a file decides no sample, fold or permutation."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.arrays import Rows, known_mean
from cbm_audit.core.parallel import map_rows
from cbm_audit.evidence.consensus import with_ties_broken_anew
from cbm_audit.evidence.copies import with_copies_grouped
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.evidence.views import subset, with_samples, without_shared_groups
from cbm_audit.stats.ranks import normal_scores

_MAX_CELLS = 2**26  # more activations stay where they are, and in their order


def _sums(block: np.ndarray) -> np.ndarray:
    return block.sum(axis=1, dtype=np.float64)


def _content(evidence: Evidence, units: Rows | None) -> np.ndarray:
    """Return an (N,) key for sorting that depends neither on the order of columns nor on the scale of any score."""
    samples = evidence.samples
    if samples.width:
        return map_rows(_sums, samples.activations.values)
    if samples.activations.ids:  # unlike the scores, these stay the same when a column is added
        return np.array(samples.activations.ids)
    if units is not None:
        return np.asarray(units.sum(axis=1, dtype=np.float64)).astype(np.float32)[samples.positions]
    return _sums(np.nan_to_num(normal_scores(evidence.scores.values), nan=9))


def _in_standard_order(evidence: Evidence, units: Rows | None = None) -> Evidence:
    samples = evidence.samples
    if len(samples) * samples.width > _MAX_CELLS:
        return evidence
    labels = np.full(len(samples), -1.0)
    labels[evidence.truth.rows] = known_mean(evidence.truth.labels, axis=1)
    ties = np.array(samples.activations.ids or np.zeros(len(samples))), labels, samples.is_test, samples.codes
    ordered = subset(evidence, np.lexsort((*ties, _content(evidence, units))))
    auxiliary = evidence.auxiliary and _in_standard_order(evidence.auxiliary)
    return replace(ordered, truth=with_ties_broken_anew(ordered.truth), auxiliary=auxiliary)


def arranged(evidence: Evidence, units: Rows | None = None) -> Evidence:
    """Group copies, take the groups of training rows out of the test rows, and sort the rows.

    `units` are as for `with_copies_grouped`.
    """
    evidence = with_copies_grouped(evidence, units)
    population, notes = without_shared_groups(evidence.population)
    is_test = evidence.samples.is_test & population.is_test[evidence.samples.positions]
    evidence = replace(with_samples(evidence, is_test=is_test), population=population, notes=(*evidence.notes, *notes))
    return _in_standard_order(evidence, units)
