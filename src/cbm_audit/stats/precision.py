"""Measures that punish false alarms on a rare concept, which AUROC barely sees. Shapes are as in `agreement`."""

import numpy as np

from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.stats.agreement import (
    MIN_PER_SIDE,
    Compared,
    Weights,
    auroc_with_interval,
    by_concept,
    cluster_numbers,
    sides,
)
from cbm_audit.stats.intervals import Estimate, Z, few_groups_widening, share, wilson
from cbm_audit.stats.ranks import Ranking

_TOP_RECALL = 0.9


def average_precision(
    scores: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None
) -> tuple[np.ndarray, ...]:
    """With an interval that treats it as a share of the independent positives (Boyd et al., 2013)."""
    found, trials = np.full((2, scores.shape[1]), np.nan)
    for number, concept in enumerate(by_concept(scores, truth, groups, weights)):
        if concept.has_both_sides:
            found[number] = concept.ranking.average_precision(concept.present, concept.weights)
            # False alarms that come in groups are noisy too.
            trials[number] = concept.independent_sides[0] * concept.design_effects[0] / concept.design_effects.max()
    return found, *wilson(found * trials, trials)[1:]


def firing_cuts(scores: np.ndarray, truth: np.ndarray, thresholds: np.ndarray, weights: Weights = None) -> np.ndarray:
    """(K,) above which each score fires: its threshold, or else as often as the concept occurs, as ties allow."""
    cuts = np.array(thresholds, dtype=float)
    for number, concept in enumerate(by_concept(scores, truth, weights=weights)):
        if np.isnan(cuts[number]) and concept.present.any():
            cuts[number] = concept.ranking.cut_for(concept.weights[concept.present].sum(), concept.weights)
    return cuts


def precision(
    scores: np.ndarray, truth: np.ndarray, thresholds: np.ndarray, groups: Groups = None, weights: Weights = None
) -> tuple[np.ndarray, ...]:
    """How often the concept is present when the score fires."""
    present, absent = sides(scores, truth)
    fires = scores > firing_cuts(scores, truth, thresholds, weights)
    return share(present, fires & (present | absent), groups, weights)


def _lowest_of_the_top(concept: Compared) -> float:
    hits = concept.weights * concept.present
    reached = concept.present & (concept.ranking.at_or_above(hits) >= _TOP_RECALL * hits.sum())
    return float(concept.scores[reached].max()) if reached.any() else np.nan


def top_rows(scores: np.ndarray, truth: np.ndarray, weights: Weights = None) -> np.ndarray:
    """(n, K) whether a row scores above all but a tenth of the positives."""
    return scores >= np.array([_lowest_of_the_top(concept) for concept in by_concept(scores, truth, weights=weights)])


def auroc_at_the_top(
    scores: np.ndarray, truth: np.ndarray, groups: Groups = None, weights: Weights = None
) -> tuple[np.ndarray, ...]:
    """AUROC among those rows.

    A score that is merely noisy still ranks them rightly. One that reads something broader than its name can't.
    """
    return auroc_with_interval(np.where(top_rows(scores, truth, weights), scores, np.nan), truth, groups, weights)


def average_precision_gain(
    before: np.ndarray, after: np.ndarray, truth: np.ndarray, groups: Groups, weights: np.ndarray
) -> Estimate:
    """The paired difference of two (n,) scores. Its variance is the infinitesimal jackknife's, over groups."""
    rows = np.flatnonzero(~np.isnan(before + after + truth))
    present, clusters, weights = truth[rows] == 1, cluster_numbers(groups_of(groups, rows), len(rows)), weights[rows]
    if min(len(np.unique(clusters[side])) for side in (present, ~present)) < MIN_PER_SIDE:
        return Estimate()
    old, new = Ranking(before[rows]), Ranking(after[rows])
    gain = float(new.average_precision(present, weights) - old.average_precision(present, weights))
    influence = new.precision_influence(present, weights) - old.precision_influence(present, weights)
    spread = np.linalg.norm(np.bincount(clusters, influence))
    margin = float(Z * few_groups_widening(np.bincount(clusters[present])) * spread)
    return Estimate(gain, gain - margin, gain + margin)
