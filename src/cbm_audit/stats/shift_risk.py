"""How far a concept's scores have moved between two sets. Unlike a divergence, it keeps growing once they part."""

import numpy as np
import scipy

from cbm_audit.core.arrays import ratio
from cbm_audit.stats.divergence import RAREST, matched_weights


def _distances_moved(source: np.ndarray, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n,) how far each of the sorted source scores moves when each quantile goes to the target's same quantile.

    Their weighted mean is the Wasserstein distance.
    """
    source_steps, target_steps = np.cumsum(weights)[:-1], np.arange(1, len(target)) / len(target)
    edges = np.unique(np.concatenate([[0, 1], source_steps, target_steps]))
    middles = (edges[:-1] + edges[1:]) / 2
    origins = np.searchsorted(source_steps, middles)
    distances = np.abs(np.sort(target)[np.searchsorted(target_steps, middles)] - source[origins])
    return np.bincount(origins, np.diff(edges) * distances, minlength=len(source)) / weights


def shift_risk(source: np.ndarray, target: np.ndarray, source_labels: np.ndarray | None) -> float:
    """From one concept's (n,) source and (m,) target scores, and (n,) source labels with NaN for unknown:

        (mean distance moved by present rows + that by absent rows) / 2 / |mean score if present - that if absent|

    The source is reweighted to the target's apparent prevalence, and moved onto the target by optimal transport. The
    two sides count equally, or a concept that has gone silent would pass for one that is merely rare. 1 means that
    scores moved as far as the concept itself moves them. Without both labels, it is the Wasserstein distance over
    two of the source's standard deviations. NaN if the divisor is 0.
    """
    source, target = source.astype(np.float64), target.astype(np.float64)
    if np.ptp(source) == 0:
        return np.nan
    if source_labels is None or not ((source_labels == 0).any() and (source_labels == 1).any()):
        return float(
            scipy.stats.wasserstein_distance(source, target) / (2 * source.std())
        )  # a clean score's gap, at half and half
    known = np.flatnonzero(~np.isnan(source_labels))
    order = known[np.argsort(source[known], kind="stable")]
    scores, present = source[order], source_labels[order] == 1
    rarest = min(RAREST, present.mean(), 1 - present.mean())  # as rare as in the source is no sign of silence
    moved = _distances_moved(scores, matched_weights(scores, target, present, rarest)[1], target)
    gap = abs(scores[present].mean() - scores[~present].mean())
    return float(ratio((moved[present].mean() + moved[~present].mean()) / 2, gap))
