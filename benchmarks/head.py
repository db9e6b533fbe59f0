"""The sparse head against glm-saga and scikit-learn's saga, on 10,000 x 824 scores with 100 classes."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from benchmarks.harness import Result, alone, cifar_training_set, timed
from cbm_audit import fit_head
from cbm_audit.solvers.concept_vectors import random_directions
from cbm_audit.solvers.elastic_net import HeadProblem

LAM, L1_RATIO, CLASSES = 7e-4, 0.99, 100


def _data() -> tuple[np.ndarray, np.ndarray]:
    values, codes = cifar_training_set()
    scores = random_directions(824, values.shape[1], np.random.default_rng(0))(values)
    return ((scores - scores.mean(axis=0)) / scores.std(axis=0)).astype(np.float32), codes


def _quality(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, bias: np.ndarray, lam: float = LAM) -> Result:
    weights = weights.astype(float)
    loss = -log_softmax(scores @ weights.T + bias, axis=1)[np.arange(len(codes)), codes].mean()
    penalty = lam * (L1_RATIO * np.abs(weights).sum() + (1 - L1_RATIO) / 2 * (weights**2).sum())
    return {"objective": loss + penalty, "nec": np.count_nonzero(weights) / CLASSES}


def _glm_saga() -> Result:
    import torch
    from glm_saga.elasticnet import IndexedTensorDataset, train_saga

    scores, codes = _data()
    torch.manual_seed(0)
    rows = IndexedTensorDataset(torch.from_numpy(scores), torch.from_numpy(codes))
    loader = torch.utils.data.DataLoader(rows, batch_size=256, shuffle=True)
    linear = torch.nn.Linear(824, CLASSES)
    linear.weight.data.zero_()
    linear.bias.data.zero_()
    # LF-CBM's own settings.
    options = {"group": False, "verbose": 1000, "n_ex": len(codes), "n_classes": CLASSES}
    seconds, _ = timed(lambda: train_saga(linear, loader, 0.1, 30, LAM, L1_RATIO, **options))
    return {"seconds": seconds} | _quality(scores, codes, linear.weight.data.numpy(), linear.bias.data.numpy())


def _scikit_learn() -> Result:
    from sklearn.linear_model import LogisticRegression

    scores, codes = _data()
    model = LogisticRegression(solver="saga", l1_ratio=L1_RATIO, C=1 / (LAM * len(codes)), max_iter=8, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = timed(lambda: model.fit(scores, codes))
    return {"seconds": seconds} | _quality(scores, codes, model.coef_, model.intercept_)


def _ours_until(objective: float) -> Result:
    """Setting up is on the clock. Computing the objective, which the solver doesn't need, is off it."""
    scores, codes = _data()
    start = time.perf_counter()
    problem, seconds = HeadProblem(scores, codes, CLASSES, L1_RATIO), 0.0
    for coefficients, _ in problem.steps(LAM, problem.warm_start(LAM)):
        seconds += time.perf_counter() - start
        head = problem.head(coefficients, LAM, False)
        if (quality := _quality(scores, codes, head.weights, head.bias))["objective"] <= objective:
            return {"seconds": seconds} | quality
        start = time.perf_counter()
    raise RuntimeError("The peer's objective was never reached.")


def _ours(nec: float | None) -> Result:
    scores, codes = _data()
    seconds, head = timed(lambda: fit_head(scores, codes, nec=nec))
    if not head.converged:
        raise RuntimeError("The head did not converge.")
    return {"seconds": seconds} | _quality(scores, codes, head.weights, head.bias, head.lam)


def run() -> pd.DataFrame:
    """A peer's `ratio` is its time over that of our converged fit, which is the one that a user gets."""
    converged = alone(_ours, None)
    rows = [{"solver": "ours, converged"} | converged, {"solver": "ours, path to NEC 5"} | alone(_ours, 5)]
    for name, peer in (("glm-saga, 30 epochs", _glm_saga), ("scikit-learn saga, 8 epochs", _scikit_learn)):
        theirs = alone(peer)
        rows += [
            {"solver": name} | theirs | {"ratio": theirs["seconds"] / converged["seconds"]},
            {"solver": "ours, to that objective"} | alone(_ours_until, theirs["objective"]),
        ]
    return pd.DataFrame(rows)
