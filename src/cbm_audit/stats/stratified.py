"""Intervals for labels that were drawn by strata of a score. docs/review.md has the method.

They come from a Bayesian bootstrap within strata (Rubin, 1981). That alone would be sure of a stratum in which every
label agreed, so each stratum also has a prior of 0.3 pseudo-counts: disagreeing with the score for the lower limit, and
agreeing for the upper (as in Fay and Feuer, 1997).
"""

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.seeds import generator
from cbm_audit.stats.agreement import Compared
from cbm_audit.stats.ranks import Ranking

MEASURES = ("auroc", "average_precision", "precision", "recall", "balanced_accuracy")
_DRAWS = 1000
_TAIL = 0.025
_PSEUDO_COUNTS = 0.3  # enough to keep the coverage although the answers are looked at after every round
_HIGH_SHARE = 0.2  # at least this share of the rows counts as scoring high


def _measures(scores: np.ndarray, present: np.ndarray, weights: np.ndarray, cut: float) -> np.ndarray:
    """(MEASURES, B) for (B, m) weights."""
    ranking, fires = Ranking(scores), scores > cut
    recall = ratio(weights @ (fires & present), weights @ present)
    return np.array(
        [
            ranking.auroc(present, weights),
            ranking.average_precision(present, weights),
            ratio(weights @ (fires & present), weights @ fires),
            recall,
            (recall + ratio(weights @ (~fires & ~present), weights @ ~present)) / 2,
        ]
    )


def _redrawn(strata: np.ndarray, counts: np.ndarray, totals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(B, m) random weights that add up to each stratum's total. `counts` is how much of a label each one is."""
    draws = rng.standard_gamma(counts, (_DRAWS, len(counts)))
    sums = draws @ (strata[:, None] == np.arange(len(totals)))
    return draws / sums[:, strata] * totals[strata]


def _pseudo_labels(concept: Compared, strata: np.ndarray) -> tuple[np.ndarray, ...]:
    """Their strata, their scores, and whether those are high. A single stratum has one near each end."""
    if strata.max() == 0:
        return np.zeros(2, dtype=int), np.quantile(concept.scores, [0.99, 0.25]), np.array([True, False])
    numbers = np.arange(strata.max() + 1)
    centres = np.array([np.median(concept.scores[strata == number]) for number in numbers])
    high_mass = max(concept.weights[concept.present].sum(), _HIGH_SHARE * concept.weights.sum())
    return numbers, centres, ~(centres <= concept.ranking.cut_for(high_mass, concept.weights))


def bootstrap_limits(concept: Compared, strata: np.ndarray, cut: float) -> np.ndarray:
    """(2, MEASURES) lower and upper limits, for one concept's (m,) strata and a score that fires above `cut`."""
    rng, strata = generator("review intervals"), np.unique(strata, return_inverse=True)[1]
    extra_strata, extra_scores, is_high = _pseudo_labels(concept, strata)
    counts = np.append(np.ones(len(strata)), np.full(len(extra_strata), _PSEUDO_COUNTS))
    limits = []
    for is_upper in (False, True):
        weights = _redrawn(np.append(strata, extra_strata), counts, np.bincount(strata, concept.weights), rng)
        present = np.append(concept.present, is_high == is_upper)
        drawn = _measures(np.append(concept.scores, extra_scores), present, weights, cut)
        limits.append(np.quantile(np.nan_to_num(drawn, nan=float(is_upper)), 1 - _TAIL if is_upper else _TAIL, axis=1))
    return np.array(limits)
