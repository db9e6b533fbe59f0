"""95% intervals and Holm's correction."""

import numpy as np

from cbm_audit.core.types import ratio

Z = 1.959963984540054


def wilson(successes: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A share and its interval; NaN without trials."""
    share = ratio(successes, trials)
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * np.sqrt(trials * share * (1 - share) + Z**2 / 4) / (trials + Z**2)
    return share, np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def mean_of_two(first: tuple[np.ndarray, ...], second: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """The mean of two independent (estimate, low, high), by Newcombe's square-and-add method."""
    mean = (first[0] + second[0]) / 2
    below, above = (np.hypot(first[0] - first[end], second[0] - second[end]) / 2 for end in (1, 2))
    return mean, mean - below, mean + above


def auroc_interval(auroc: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newcombe's (2006) score interval, which keeps its width at an AUROC of 1."""

    def bound(outside: np.ndarray) -> np.ndarray:
        inside = auroc
        for _ in range(30):
            value = (inside + outside) / 2
            shape = 1 + ((positives + negatives) / 2 - 1) * ((1 - value) / (2 - value) + value / (1 + value))
            is_in = (value - auroc) ** 2 <= Z**2 * ratio(value * (1 - value) * shape, positives * negatives)
            inside, outside = np.where(is_in, value, inside), np.where(is_in, outside, value)
        return inside

    return bound(np.zeros_like(auroc)), bound(np.ones_like(auroc))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted p-values along the last axis. The family is the entries that aren't NaN."""
    order = np.argsort(p_values, axis=-1)
    family = (~np.isnan(p_values)).sum(axis=-1, keepdims=True)
    scaled = np.take_along_axis(p_values, order, axis=-1) * (family - np.arange(p_values.shape[-1]))
    adjusted = np.empty_like(scaled)
    np.put_along_axis(adjusted, order, np.minimum(np.maximum.accumulate(scaled, axis=-1), 1), axis=-1)
    return adjusted
