"""How far a concept's scores have moved between two sets. Unlike a divergence, it keeps growing once they part."""

import numpy as np
from scipy.stats import wasserstein_distance

from cbm_audit.core.types import ratio
from cbm_audit.metrics.divergence import matched_weights


def shift_risk(source: np.ndarray, target: np.ndarray, source_labels: np.ndarray | None) -> float:
    """From one concept's (n,) source and (m,) target scores, and (n,) source labels with NaN for unknown:

        W1(target, source at the target's apparent prevalence) / |mean source score if present - that if absent|

    So 1 means that scores moved, on average, as far as the concept itself moves them. Without both labels the
    source is taken as it is, and the unit is two of its standard deviations. NaN if the unit is 0.
    """
    source, target = source.astype(np.float64), target.astype(np.float64)
    rows, weights = matched_weights(source, target, source_labels)
    distance = wasserstein_distance(source[rows], target, weights)
    return float(ratio(distance, _unit(source, source_labels)))


def _unit(source: np.ndarray, labels: np.ndarray | None) -> float:
    if np.ptp(source) == 0:
        return 0.0
    if labels is not None and (labels == 0).any() and (labels == 1).any():
        return abs(source[labels == 1].mean() - source[labels == 0].mean())
    return 2 * source.std()  # the gap of a clean score, at a prevalence of a half
