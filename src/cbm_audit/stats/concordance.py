"""How well a score orders grades or measurements. For two grades it is AUROC."""

import numpy as np
from scipy.special import expit, logit

from cbm_audit.core.groups import Groups
from cbm_audit.stats.intervals import Estimate, Z, auroc_interval, effective_count, few_groups_widening
from cbm_audit.stats.ranks import Ranking


def concordance(scores: np.ndarray, grades: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return (1 + Somers' D) / 2 of (n,) scores, and each row's influence on it.

    It is sum_ij w_i w_j ([s_i > s_j] + [s_i = s_j] / 2) / sum_ij w_i w_j, over the pairs with g_i > g_j. The ranks of
    two grades first differ in one bit, so each bit takes one sort, and no pair is visited.
    """
    levels, places = (np.unique(values, return_inverse=True)[1] for values in (grades, scores))
    if not levels.any():
        return np.nan, np.zeros(len(scores))
    agreeing = np.zeros(len(scores))
    for bit in range(int(levels.max()).bit_length()):
        block, is_upper = levels >> (bit + 1), (levels >> bit) % 2 == 1
        ranking, upper, lower = Ranking(block * len(scores) + places), weights * is_upper, weights * ~is_upper
        lower_in_earlier_blocks = np.cumsum(np.bincount(block + 1, lower))[block]
        upper_up_to_here = np.cumsum(np.bincount(block, upper))[block]
        agreeing += np.where(
            is_upper, ranking.below(lower) - lower_in_earlier_blocks, upper_up_to_here - ranking.below(upper)
        )
    differing = weights.sum() - np.bincount(levels, weights)[levels]
    value = float(weights @ agreeing / (weights @ differing))
    return min(value, 1), 2 * weights * (agreeing - value * differing) / (weights @ differing)


def concordance_with_interval(scores: np.ndarray, grades: np.ndarray, weights: np.ndarray, groups: Groups) -> Estimate:
    """The interval is normal on the logit scale, with the influences summed within groups.

    Where no pair is misordered they are all 0, so the interval is that of an AUROC on the upper and lower grades.
    """
    value, influence = concordance(scores, grades, weights)
    if np.isnan(value):
        return Estimate()
    clusters = np.arange(len(scores)) if groups is None else np.unique(groups, return_inverse=True)[1]
    totals, sizes = np.bincount(clusters, influence), np.bincount(clusters, weights)
    if not 0 < value < 1 or len(sizes) < 3 or not totals.any():
        others = 1 - np.unique(grades, return_counts=True)[1].max() / len(grades)
        sides = effective_count(sizes) * min(others, 0.5) * np.ones(1), effective_count(sizes) * np.full(1, 0.5)
        return Estimate(value, *(float(end[0]) for end in auroc_interval(np.array([value]), *sides)))
    error = np.linalg.norm(totals / np.sqrt(1 - sizes / sizes.sum())) / (value * (1 - value))
    margin = Z * few_groups_widening(totals**2) * error
    return Estimate(value, float(expit(logit(value) - margin)), float(expit(logit(value) + margin)))
