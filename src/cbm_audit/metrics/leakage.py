"""I(y; c_hat | c): what predicted concepts say about the class beyond the true ones (Makonnen et al., 2025)."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.ensemble import HistGradientBoostingClassifier

from cbm_audit.core.seeds import fold_numbers, generator


def _held_out_entropy(features: np.ndarray, codes: np.ndarray, fold: np.ndarray, seed: int) -> float:
    """Test log-loss in nats of boosted trees, temperature-scaled on validation rows. 70/15/15 in twentieths."""
    train = fold < 14
    trees = HistGradientBoostingClassifier(
        max_iter=40,
        max_depth=4,
        learning_rate=0.3,
        min_samples_leaf=5,
        l2_regularization=1,
        early_stopping=False,
        random_state=seed,
    ).fit(features[train], codes[train])

    def loss_on(rows: np.ndarray) -> Callable[[float], float]:
        rows = rows & np.isin(codes, trees.classes_)
        logits = np.log(trees.predict_proba(features[rows]) + 1e-300)
        own = (np.arange(rows.sum()), np.searchsorted(trees.classes_, codes[rows]))
        return lambda log_temperature: -log_softmax(logits / np.exp(log_temperature), axis=1)[own].mean()

    # Where validation has no mistakes the best temperature is 0, and one test mistake would then cost without limit.
    best = minimize_scalar(loss_on(~train & (fold < 17)), bounds=(np.log(0.25), np.log(4)), method="bounded")
    return float(loss_on(fold >= 17)(best.x))


def leakage(scores: np.ndarray, truth: np.ndarray, codes: np.ndarray, seed: int) -> float:
    """H(y | c) - H(y | c_hat, c). As a difference of two estimates it can be slightly negative."""
    fold = fold_numbers(codes, 20, generator("leakage", seed))
    return _held_out_entropy(truth, codes, fold, seed) - _held_out_entropy(
        np.hstack([truth, scores]), codes, fold, seed
    )
