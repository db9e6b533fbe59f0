"""Measures that punish false alarms on a rare concept, which AUROC barely sees. Inputs are (N, K), NaN for unknown."""

import numpy as np

from cbm_audit.core.groups import Groups
from cbm_audit.stats.agreement import auroc, independent_sides, sides
from cbm_audit.stats.intervals import share, wilson


def _at_or_above(values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), cuts, "left")


def average_precision(scores: np.ndarray, truth: np.ndarray, groups: Groups = None) -> tuple[np.ndarray, ...]:
    """The mean, over true positives, of the precision among the rows that score at least as high.

    The interval treats it as a share of the independent positives (Boyd et al., 2013).
    """
    present, absent = sides(scores, truth)
    found = np.full(scores.shape[1], np.nan)
    for concept in np.flatnonzero(present.any(axis=0) & absent.any(axis=0)):
        positives, negatives = scores[present[:, concept], concept], scores[absent[:, concept], concept]
        hits, alarms = _at_or_above(positives, positives), _at_or_above(negatives, positives)
        found[concept] = np.mean(hits / (hits + alarms))
    trials = np.minimum(*_scaled_to_positives(scores, truth, groups))
    return found, *wilson(found * trials, trials)[1:]


def _scaled_to_positives(scores: np.ndarray, truth: np.ndarray, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """The number of positives over each side's design effect: false alarms that come in groups are noisy too."""
    present, absent = sides(scores, truth)
    positives, negatives = independent_sides(scores, truth, groups)
    return positives, present.sum(axis=0) * negatives / np.maximum(absent.sum(axis=0), 1)


def precision(
    scores: np.ndarray, truth: np.ndarray, thresholds: np.ndarray, groups: Groups = None
) -> tuple[np.ndarray, ...]:
    """How often the concept is present when the score fires.

    A score fires above its threshold. Without one, it fires on as many of its top rows as there are true positives.
    """
    present, absent = sides(scores, truth)
    fires = scores > thresholds
    for concept in np.flatnonzero(np.isnan(thresholds) & present.any(axis=0)):
        ranked = np.sort(scores[present[:, concept] | absent[:, concept], concept])
        fires[:, concept] = scores[:, concept] >= ranked[-present[:, concept].sum()]
    return share(present, fires & (present | absent), groups)


def auroc_at_the_top(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """AUROC among the rows that score above all but a tenth of the positives.

    A score that is merely noisy still ranks those rightly. One that reads something broader than its name can't.
    """
    present, _ = sides(scores, truth)
    cuts = [
        np.quantile(column[rows], 0.1) if rows.any() else np.nan
        for column, rows in zip(scores.T, present.T, strict=True)
    ]
    return auroc(np.where(scores >= np.array(cuts), scores, np.nan), truth)
