"""The oracle impurity score, OIS (Espinosa Zarlenga et al., AAAI 2023)."""

from functools import partial

import numpy as np
import scipy
from scipy.special import expit

from cbm_audit.core.arrays import known_mean
from cbm_audit.core.folds import fold_numbers
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.parallel import parallel_map
from cbm_audit.core.seeds import at_most, generator
from cbm_audit.stats.agreement import auroc

MOST_ROWS = 5000
_UNITS, _STEPS = 32, 100


def _layers(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(2, units) and (units + 1, K) weights. The last row of each is its bias."""
    return parameters[: 2 * _UNITS].reshape(2, _UNITS), parameters[2 * _UNITS :].reshape(_UNITS + 1, -1)


def _forward(parameters: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, second = _layers(parameters)
    hidden = np.maximum(inputs[:, None] * first[0] + first[1], 0)
    return hidden, hidden @ second[:-1] + second[-1]


def _loss(
    parameters: np.ndarray, inputs: np.ndarray, present: np.ndarray, known: np.ndarray
) -> tuple[float, np.ndarray]:
    """Cross-entropy and its gradient. `present` and `known` are (n, K) weights of each input's labels."""
    hidden, logits = _forward(parameters, inputs)
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    of_logits = known * expit(logits) - present
    of_hidden = of_logits @ _layers(parameters)[1][:-1].T * (hidden > 0)
    gradient = (
        np.vstack([inputs @ of_hidden, of_hidden.sum(axis=0)]),
        np.vstack([hidden.T @ of_logits, of_logits.sum(axis=0)]),
    )
    return float(np.vdot(known, softplus) - np.vdot(present, logits)), np.concatenate(gradient, axis=None)


def _purities(values: np.ndarray, truth: np.ndarray, is_test: np.ndarray, seed: int) -> np.ndarray:
    """(K,) test AUCs of a ReLU network from (n,) values to the (n, K) truth. scikit-learn's can't skip a NaN label."""
    train = ~is_test
    if not (train.any() and is_test.any()):
        return np.full(truth.shape[1], np.nan)
    distinct, position = np.unique((values - values[train].mean()) / (values[train].std() or 1), return_inverse=True)
    present, known = np.zeros((2, len(distinct), truth.shape[1]))  # equal values are pooled, so 0s and 1s cost nothing
    np.add.at(present, position[train], (truth[train] == 1) / train.sum())
    np.add.at(known, position[train], ~np.isnan(truth[train]) / train.sum())
    start = np.append(generator("purity", seed).normal(size=2 * _UNITS), np.zeros((_UNITS + 1) * truth.shape[1]))
    fitted = scipy.optimize.minimize(
        _loss, start, (distinct, present, known), "L-BFGS-B", jac=True, options={"maxiter": _STEPS}
    )
    return auroc(_forward(fitted.x, distinct)[1][position[is_test]], truth[is_test])


def _excess_purities(scores: np.ndarray, truth: np.ndarray, is_test: np.ndarray, seed: int, concept: int) -> np.ndarray:
    """One row of pi(c_hat, c) - pi(c, c), both from the rows where that concept's truth is known."""
    rows = ~np.isnan(scores[:, concept] + truth[:, concept])
    learnt, oracle = (
        _purities(v[rows, concept].astype(float), truth[rows], is_test[rows], seed) for v in (scores, truth)
    )
    oracle[concept] = 1
    return learnt - oracle


def oracle_impurity(scores: np.ndarray, truth: np.ndarray, seed: int, groups: Groups = None) -> float:
    """OIS = 2 |pi(c_hat, c) - pi(c, c)|_F / K, from (N, K) scores and (N, K) truth with NaN for unknown.

    pi_ij is the AUC, on a fifth of the rows, of a 32-unit ReLU network that predicts true concept j from score i.
    0 means that each score tells as much about every concept as its true label does. At most `MOST_ROWS` labelled
    rows are used, and groups go whole. An entry whose test rows lack a true value is left out of the mean square.
    """
    rng = generator("impurity", seed)
    rows = at_most(np.flatnonzero(~np.isnan(truth).all(axis=1)), MOST_ROWS, rng)
    is_test = fold_numbers(np.zeros(len(rows)), 5, rng, groups_of(groups, rows)) == 0
    excess = parallel_map(partial(_excess_purities, scores[rows], truth[rows], is_test, seed), range(truth.shape[1]))
    return float(2 * np.sqrt(known_mean(np.square(excess))))
