"""I(y; c_hat | c): what predicted concepts say about the class beyond the true ones (Makonnen et al., 2025)."""

from functools import partial

import numpy as np
import scipy
from scipy.special import log_softmax

from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import Groups
from cbm_audit.core.seeds import generator


def _split(codes: np.ndarray, seed: int, groups: Groups) -> tuple[np.ndarray, ...]:
    """Masks of the training, validation and test rows. A class that isn't trained on is in none."""
    fold = fold_numbers(codes, 20, generator("leakage", seed), groups)
    train = fold < 14
    seen = np.isin(codes, codes[train])
    return train, seen & ~train & (fold < 17), seen & (fold >= 17)


def _held_out_entropy(
    features: np.ndarray, codes: np.ndarray, split: tuple[np.ndarray, ...], seed: int
) -> tuple[float, float]:
    """Validation and test log-loss in nats of boosted trees, stopped and temperature-scaled on the former."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    train, validation, test = split
    trees = HistGradientBoostingClassifier(
        max_iter=40,
        max_depth=4,
        learning_rate=0.3,
        min_samples_leaf=max(5, int(train.sum()) // (5 * len(np.unique(codes)))),
        l2_regularization=1,
        early_stopping=False,
        random_state=seed,
    ).fit(features[train], codes[train])

    def loss(probabilities: np.ndarray, rows: np.ndarray, log_temperature: float = 0) -> float:
        scaled = log_softmax(np.log(probabilities + 1e-300) / np.exp(log_temperature), axis=1)
        return float(-scaled[np.arange(rows.sum()), np.searchsorted(trees.classes_, codes[rows])].mean())

    stages = zip(*(trees.staged_predict_proba(features[rows]) for rows in (validation, test)), strict=True)
    on_validation, on_test = min(stages, key=lambda stage: loss(stage[0], validation))
    # Where validation has no mistakes the best temperature is 0, and one test mistake would then cost without limit.
    best = scipy.optimize.minimize_scalar(
        partial(loss, on_validation, validation), bounds=np.log([0.25, 4]), method="bounded"
    )
    return float(best.fun), loss(on_test, test, best.x)


def leakage(scores: np.ndarray, truth: np.ndarray, codes: np.ndarray, seed: int, groups: Groups = None) -> float:
    """H(y | c) - H(y | c_hat, c), on a 70/15/15 split. As a difference of estimates it can be slightly negative.

    Groups go whole. It is NaN if that leaves nothing to test on, as when the groups are the classes.
    """
    split = _split(codes, seed, groups)
    if not all(rows.any() for rows in split) or np.ptp(codes[split[0]]) == 0:
        return np.nan
    without = _held_out_entropy(truth, codes, split, seed)
    # A classifier of (c_hat, c) may ignore c_hat, and does if that is better on the validation rows. Otherwise the
    # trees' overfitting to continuous scores would count as negative information.
    with_scores = min(_held_out_entropy(np.hstack([truth, scores]), codes, split, seed), without)
    return without[1] - with_scores[1]
