"""Accuracy at a fixed number of effective concepts, NEC (Srivastava et al., VLG-CBM, NeurIPS 2024)."""

from collections.abc import Iterator

import numpy as np

from cbm_audit.core.arrays import known_mean
from cbm_audit.solvers.elastic_net import TOLERANCE, HeadProblem, predict

NECS = (5, 10, 15, 20, 25, 30)
_L1_RATIO = 0.99
_STEP = 2**0.1  # by which the penalty falls along the path
_LEAST_LAM = 1e-5


def _path(problem: HeadProblem) -> Iterator[np.ndarray]:
    """(C, K + 1) coefficients, from the head without any weight to ever denser ones."""
    lam, coefficients = problem.largest_useful_lam(), problem.start
    yield coefficients
    while (lam := lam / _STEP) >= _LEAST_LAM:
        coefficients, _ = problem.solve(lam, coefficients, max(lam / 100, TOLERANCE))
        yield coefficients


def _pruned(coefficients: np.ndarray, count: int) -> np.ndarray:
    """All but the `count` largest weights become 0. They apply to standardised scores, and the bias stays."""
    weights = coefficients[:, :-1].copy()
    weights.flat[np.argsort(-np.abs(weights), axis=None)[count:]] = 0
    return np.column_stack([weights, coefficients[:, -1]])


def accuracy_at_nec(
    train_scores: np.ndarray, train_codes: np.ndarray, test_scores: np.ndarray, test_codes: np.ndarray, classes: int
) -> dict[int, float]:
    """Test accuracy for each of `NECS`, from (n, K) and (m, K) scores and their class numbers, from 0 to `classes` - 1.

    NEC is the mean number of non-zero weights a class. The first head on the elastic-net path that has at least
    that many is pruned to the exact number. If the path ends sparser, its last head is used. NaN where NEC exceeds K.
    """
    problem = HeadProblem(train_scores, train_codes, classes, _L1_RATIO)
    path = _path(problem)
    coefficients, accuracies = next(path), dict.fromkeys(NECS, np.nan)
    for nec in (nec for nec in NECS if nec <= train_scores.shape[1]):
        while np.count_nonzero(coefficients[:, :-1]) < nec * classes and (denser := next(path, None)) is not None:
            coefficients = denser
        head = problem.head(_pruned(coefficients, nec * classes), lam=np.nan, converged=True)
        accuracies[nec] = float(known_mean((predict(head(test_scores)) == test_codes).astype(float)))
    return accuracies
