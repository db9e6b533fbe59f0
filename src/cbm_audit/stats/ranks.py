"""Ranks, of which an audit takes thousands."""

import numpy as np
from scipy.special import ndtri

from cbm_audit.core.arrays import ratio


def ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with ties sharing their mean: SciPy's `rankdata`, without the stable sort that takes most of its time."""
    order = np.argsort(values)
    ordered = values[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    found = np.empty(len(values))
    found[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))[: len(values)]
    return found


def normal_scores(scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each column of (n, K) scores replaced by the normal quantiles of its ranks, so that only its order is left."""
    found = np.full(scores.shape, np.nan, dtype=np.float32, order="F")
    for column, values in enumerate(np.asfortranarray(scores).T):
        known = ~np.isnan(values)
        own = np.ones(known.sum()) if weights is None else weights[known, column]
        found[known, column] = ndtri(Ranking(values[known]).below(own) / own.sum())
    return found


class Ranking:
    """The order of (n,) scores, and the statistics that depend on nothing else.

    Weights are (n,), or (B, n) for B weightings at once. Equal weights give the usual, unweighted statistics.
    """

    def __init__(self, scores: np.ndarray) -> None:
        self._order = np.argsort(scores)
        ordered = scores[self._order]
        is_new = np.ones(len(scores), dtype=bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        self.levels = ordered[is_new]  # the distinct scores, ascending
        self._edges = np.append(np.flatnonzero(is_new), len(scores))
        self._level = np.empty(len(scores), dtype=int)
        self._level[self._order] = np.cumsum(is_new) - 1

    def _under_levels(self, weights: np.ndarray) -> np.ndarray:
        """(..., levels + 1): the weight strictly below each level, and last the total."""
        totals = np.zeros((*weights.shape[:-1], weights.shape[-1] + 1))
        np.cumsum(weights[..., self._order], axis=-1, out=totals[..., 1:])
        return totals[..., self._edges]

    def below(self, weights: np.ndarray) -> np.ndarray:
        """For each row, the weight of the rows that score lower. Ties count half."""
        under = self._under_levels(weights)
        return (under[..., :-1] + under[..., 1:])[..., self._level] / 2

    def at_or_above(self, weights: np.ndarray) -> np.ndarray:
        under = self._under_levels(weights)
        return (under[..., -1:] - under)[..., self._level]

    def auroc(self, present: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """sum_ij w_i w_j ([s_i > s_j] + [s_i = s_j] / 2) / sum_ij w_i w_j, over present rows i and absent rows j."""
        hits, alarms = weights * present, weights * ~present
        return np.minimum(ratio((hits * self.below(alarms)).sum(axis=-1), hits.sum(axis=-1) * alarms.sum(axis=-1)), 1)

    def average_precision(self, present: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean, over present rows, of the precision among the rows that score at least as high.

        A label of weight w stands for w rows on both sides of it, of which (w + 1) / 2 are at or above the average one.
        """
        hits, own_below = weights * present, (weights - 1) / 2
        precisions = ratio(self.at_or_above(hits) - own_below, self.at_or_above(weights) - own_below)
        return np.minimum(ratio((hits * np.nan_to_num(precisions)).sum(axis=-1), hits.sum(axis=-1)), 1)

    def precision_influence(self, present: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(n,) w_j dAP / dw_j, for AP = sum_i h_i p_i / H, with hits h = w y, their sum H and precisions p.

        dAP / dw_j = (y_j (p_j - AP) + sum_i [s_i <= s_j] h_i (y_j - p_i) / T_i) / H, where T_i is the weight at or
        above row i.
        """
        hits, above = weights * present, self.at_or_above(weights)
        precisions = self.at_or_above(hits) / above
        own = present * (precisions - np.average(precisions, weights=hits))
        gained, lost = self._under_levels(np.array([hits, hits * precisions]) / above)[:, self._level + 1]
        return weights * (own + present * gained - lost) / hits.sum()

    def cut_for(self, mass: float, weights: np.ndarray) -> float:
        """The score above which lies the weight closest to `mass`. Some rows are above and some not, or it is NaN."""
        if len(self.levels) < 2:
            return np.nan
        under = self._under_levels(weights)
        return float(self.levels[np.abs(under[-1] - under[1:-1] - mass).argmin()])
