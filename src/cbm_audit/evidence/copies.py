"""Rows that repeat one another. They form one group, so that none judges a model that another trained."""

from dataclasses import replace

import numpy as np
import scipy

from cbm_audit.core.arrays import Rows
from cbm_audit.core.copies import MIN_WIDTH, WIDTH, find_copies, fingerprints_of
from cbm_audit.core.groups import group_numbers, linked_groups
from cbm_audit.core.parallel import map_rows
from cbm_audit.evidence.evidence import Evidence
from cbm_audit.stats.ranks import normal_scores

_MOST_ROWS = 50_000  # of more, only those that could judge across a split are looked up


def _are_distinctive(values: np.ndarray) -> np.ndarray:
    """Return the (n,) mask of the rows with two values that no other row has. Others can repeat by chance."""
    distinct, inverse = np.unique(np.nan_to_num(values[:, :WIDTH]), axis=0, return_inverse=True)
    own = np.zeros(len(distinct), dtype=int)
    for column in distinct.T:
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        own += counts[places] == 1
    return (own >= 2)[inverse]


def _are_active(values: np.ndarray) -> np.ndarray:
    """Return the (n,) mask of the rows that aren't nearly all zeros. Sparser rows fall close by chance."""
    return np.count_nonzero(values, axis=1) >= min(MIN_WIDTH, values.shape[1] / 2)


def _of_active_rows(block: np.ndarray) -> np.ndarray:
    return fingerprints_of(block) * _are_active(block)[:, None]


def _points(values: Rows, are_scores: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' fingerprints, and the mask of the rows whose closeness to another means anything."""
    if are_scores and not scipy.sparse.issparse(values):  # only their ranks may count
        return fingerprints_of(np.nan_to_num(normal_scores(values))), _are_distinctive(values) & _are_active(values)
    points = map_rows(_of_active_rows, values.tocsr() if scipy.sparse.issparse(values) else values)
    is_active = np.asarray(points.any(axis=1))
    is_coarse = points.shape[1] <= MIN_WIDTH or bool((points[:1000] % 1 == 0).all())
    return points, is_active & _are_distinctive(points) if is_coarse else is_active


def _rows_to_look_up(evidence: Evidence) -> np.ndarray:
    samples, is_labelled = evidence.samples, evidence.truth.is_labelled
    if len(samples) <= _MOST_ROWS:
        return np.ones(len(samples), dtype=bool)
    could_judge = samples.is_test & (is_labelled | ~is_labelled.any())
    return could_judge & (samples.has_split or could_judge.sum() <= _MOST_ROWS)


def with_copies_grouped(evidence: Evidence, units: Rows | None = None) -> Evidence:
    """Merge the groups of rows that are copies or near copies of each other.

    Rows are compared by their activations. Without any, they are compared by the (every input row, U) `units`, or else
    by the scores.
    """
    samples, population = evidence.samples, evidence.population
    positions = np.arange(len(population))
    if samples.width:
        values = population.activations.values
    elif units is not None:
        values = units
    else:
        values, positions = evidence.scores.values, samples.positions
    if evidence.has_copies_grouped or values.shape[1] < 2:
        return evidence
    points, is_comparable = _points(values, are_scores=not samples.width)
    if not is_comparable.all():
        points, positions = points[is_comparable], positions[is_comparable]
    own = np.flatnonzero(np.isin(positions, samples.positions[_rows_to_look_up(evidence)]))
    rows, others = find_copies(points[own], points, own)
    pairs = positions[np.array([own[rows], others])]
    groups = np.arange(len(population)) if population.groups is None else population.groups
    pairs = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
    if not pairs.size:
        return replace(evidence, has_copies_grouped=True)
    merged = linked_groups(groups[pairs[0]], groups[pairs[1]], groups.max() + 1)[groups]
    note = (
        f"{len(np.unique(pairs)):,} rows are duplicates or near duplicates of another row. Each set of them was taken "
        "as one group, so it counts as one observation, and none of it judges a fit on the rest."
    )
    return replace(
        evidence,
        samples=replace(samples, groups=group_numbers(merged[samples.positions])),
        population=replace(population, groups=merged),
        has_copies_grouped=True,
        notes=(*evidence.notes, note),
    )
