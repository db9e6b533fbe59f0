"""The conditional test for rows that come in groups, where permuting rows would count each as new evidence."""

from functools import partial

import numpy as np
import scipy
from scipy.sparse import csr_array

from cbm_audit.core.arrays import Rows, ratio
from cbm_audit.core.parallel import map_rows, parallel_map, take_rows
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.stats.levelling import Levelling

MIN_GROUPS = 6  # the signs of fewer can't give a p-value under 0.05
_MOST_GROUPS = 512  # more are merged at random, which leaves them independent
_CELLS = 2**26  # 32,768 rows of 2,048 features
_DRAWS = 1023


def _p_value(observed: float, products: np.ndarray, signs: np.ndarray) -> float:
    """The share of signs e for which e' `products` e reaches the statistic. Beyond the draws, a gamma tail."""
    null = np.einsum("bg,bg->b", signs @ products, signs)
    reached = int((null >= observed * (1 - 1e-4)).sum())  # float32 must not break ties
    counted = (reached + 1) / (len(null) + 1)
    between = products - np.diag(np.diag(products))
    variance = 2 * np.square(between).sum()
    if reached or variance == 0:
        return counted
    skew = 8 * np.vdot(between @ between, between) / variance**1.5
    tail = scipy.stats.pearson3.sf(observed, max(skew, 0), np.trace(products), np.sqrt(variance))
    return float(np.clip(tail, min(2.0 ** (1 - len(products)), counted), counted))


def _test_concept(
    values: np.ndarray, groups: np.ndarray, signs: np.ndarray, concept: tuple[np.ndarray, np.ndarray]
) -> tuple[float, float]:
    """The p-value and the effect, from one concept's (n,) residuals and truth sides."""
    residuals, sides = concept
    products = np.zeros((signs.shape[1], signs.shape[1]))
    observed = scatter = along = 0.0
    for side in (0, 1):
        rows = np.flatnonzero(sides == side)
        _, group_of_row, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
        if len(sizes) < 2 or np.ptp(residuals[rows]) == 0:
            continue
        weights = 1 / sizes[group_of_row]  # or one large group would set the means, and tie all the others together
        centred, part = residuals[rows] - weights @ residuals[rows] / len(sizes), values[rows]
        part -= (weights / len(sizes)).astype(np.float32) @ part
        merged = groups[rows] % _MOST_GROUPS
        entries = (weights * centred).astype(np.float32), (merged, np.arange(len(rows)))
        sums = csr_array(entries, shape=(len(products), len(rows))) @ part
        direction = sums.sum(axis=0)
        observed += float(direction @ direction)
        scatter += weights @ centred**2
        along += weights @ np.square(part @ direction)
        shares = np.bincount(merged, weights, minlength=len(products)) / len(sizes)
        sums /= np.sqrt(np.maximum(1 - shares, 0.5))[:, None]  # gives back what centring took from each group
        products += sums @ sums.T
    used = np.diag(products) > 0
    if used.sum() < MIN_GROUPS:
        return np.nan, np.nan
    effect = np.clip(ratio(observed - np.trace(products), np.sqrt(scatter * along)), 0, 1)
    return _p_value(observed, products[np.ix_(used, used)], signs[:, used]), float(effect)


def _levelled(levelling: Levelling, block: np.ndarray) -> np.ndarray:
    return levelling.level(levelling.standardise(block)).astype(np.float32)


def sign_flip_test(
    activations: Rows, levelling: Levelling, residuals: np.ndarray, sides: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """(K, 2) p-values and effects, from (N, K) residuals and truth sides (0, 1, or -1 if unknown) and (N,) groups.

    Side s has G_s groups, which weigh the same. With r and z centred under those weights, and v_gs the mean of r z
    over group g's rows on side s, the statistic is sum_s |sum_g v_gs|^2. Its null distribution is that of

        sum_s |sum_g e_g v_gs|^2 / (1 - 1 / G_s)

    for random signs e: a wild cluster bootstrap. A group has one sign for both sides, where its errors may be related.
    """
    rng = generator("sign flips", seed)
    signs = rng.choice([-1.0, 1.0], (_DRAWS, _MOST_GROUPS))
    rows = at_most(np.flatnonzero(sides.max(axis=1) >= 0), max(_CELLS // activations.shape[1], 1000), rng)
    distinct, group_of_row = np.unique(groups[rows], return_inverse=True)
    shuffled = rng.permutation(len(distinct))[group_of_row]
    values = map_rows(partial(_levelled, levelling), take_rows(activations, rows))
    test = partial(_test_concept, values, shuffled, signs[:, : len(distinct)])
    return np.array(parallel_map(test, zip(residuals[rows].T, sides[rows].T, strict=True))).reshape(-1, 2)
