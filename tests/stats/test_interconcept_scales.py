import numpy as np
from scipy.special import digamma

from cbm_audit.stats.information import interconcept_leakage


def kraskov(x, y, k=3):
    """Equation 8 of Kraskov et al. (2004), from all pairwise distances."""
    apart_x, apart_y = np.abs(x[:, None] - x), np.abs(y[:, None] - y)
    radii = np.sort(np.maximum(apart_x, apart_y), axis=1)[:, k, None]
    closer = digamma((apart_x < radii).sum(axis=1)) + digamma((apart_y < radii).sum(axis=1))
    return digamma(k) + digamma(len(x)) - closer.mean()


def test_scores_on_mixed_scales_are_not_standardised():
    rng = np.random.default_rng(0)
    x, y = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 400).T
    truth = np.column_stack([np.arange(400) % 2, np.arange(400) // 200]).astype(float)  # independent
    own = digamma(400) - digamma(4)
    assert kraskov(x, y) > 1.5 * kraskov(x, 100 * y)
    found = interconcept_leakage(np.column_stack([x, 100 * y]), truth, 0)
    np.testing.assert_allclose(found, kraskov(x, 100 * y) / own, rtol=0.01)
