"""The records of the rows that a refit learnt from, which then can't judge it."""

from dataclasses import replace

import numpy as np

from cbm_audit.core.groups import with_their_groups
from cbm_audit.data.fitted import FittedRows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.remedies.refit import Refit
from cbm_audit.remedies.refitter import Refitter
from cbm_audit.solvers.basis import spread_of
from cbm_audit.stats.rivals import correlations

_FEW_LABELS = 50
_OWN_PULL = 0.05  # a row whose surrogate label moves its own score by more spreads than this counts as fitted


def _rest_of_their_groups(evidence: Evidence, rows: np.ndarray) -> list[FittedRows]:
    """Record the rows of those groups that aren't in memory. They count for every concept, which keeps it small."""
    population, positions = evidence.population, evidence.samples.positions
    if population.groups is None or len(positions) == len(population):
        return []
    others = np.isin(population.groups, population.groups[positions[rows]])
    others[positions] = False
    return [FittedRows.of(population.activations, others)] if others.any() else []


def label_records(refitter: Refitter, changed: np.ndarray, out_of_fold: np.ndarray) -> list[FittedRows]:
    """Record the labelled rows and the rest of their groups. A review has other rows for each concept."""
    samples, truth = refitter.evidence.samples, refitter.truth
    is_labelled = truth.is_labelled[:, None] if truth.is_uniform else ~np.isnan(truth.table[:, : len(changed)])
    used = with_their_groups(samples.groups, is_labelled & changed)
    scores, numbers = np.full((len(samples), len(changed)), np.nan, dtype=np.float32), np.full(len(samples), -1)
    scores[truth.rows], numbers[truth.rows] = out_of_fold, refitter.folds.numbers
    rows = used.any(axis=1)
    record = replace(FittedRows.of(samples.activations, used), scores=scores[rows], folds=numbers[rows])
    return [record, *_rest_of_their_groups(refitter.evidence, np.flatnonzero(rows))]


def labeller_records(refitter: Refitter, found: Refit) -> list[FittedRows]:
    """Record the labeller's rows, for the concepts whose scores on them give the true label away."""
    samples, surrogate, truth = refitter.evidence.samples, refitter.evidence.surrogate, refitter.truth
    if surrogate is None or (labeller := refitter.labeller) is None:
        return []
    pull = np.abs(labeller.layer(samples.read(truth.rows)) - labeller.scores).mean(axis=0)
    links = np.abs(np.diag(correlations(surrogate.scores[truth.rows], truth.labels)))
    beyond_chance = np.maximum(links - 2 / np.sqrt(np.maximum(truth.counts, 1)), 0)
    pull *= np.where(truth.counts >= _FEW_LABELS, beyond_chance, 1)  # it leaks the truth as far as it knows it
    is_pulled = np.abs(pull @ found.labeller_share) > _OWN_PULL * spread_of(np.nan_to_num(found.out_of_fold))
    is_used = np.isin(np.arange(len(samples)), refitter.base_rows)
    return [FittedRows.of(samples.activations, is_used[:, None] & is_pulled, from_labeller=True)]
