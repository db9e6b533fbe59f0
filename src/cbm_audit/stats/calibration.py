"""Whether probabilities are as often right as they say."""

import numpy as np
import pandas as pd


def calibration_curve(probabilities: np.ndarray, present: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    """For each of ten equal ranges that has rows: the mean probability, and the share of rows that are present.

    `weight` is its share of all rows. `gap_by_chance` is the mean of |share - probability| if the probabilities were
    true: sqrt(2 / pi) times the standard deviation of that share.
    """
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1], probabilities)
    used = np.unique(bins)

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins, values)[used]

    mass = totals(weights)
    return pd.DataFrame(
        {
            "probability": totals(weights * probabilities) / mass,
            "share_present": totals(weights * present) / mass,
            "n": np.bincount(bins)[used],
            "weight": mass / mass.sum(),
            "gap_by_chance": np.sqrt(2 / np.pi * totals(weights**2 * probabilities * (1 - probabilities))) / mass,
        }
    )
