"""Concept scores as seen from the classes: the oracle head, reliance, interventions and leakage."""

import numpy as np

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.intervals import Estimate, estimates, share


def oracle_head(table: np.ndarray, thresholds: np.ndarray, scores: np.ndarray) -> Linear:
    """h*: a class's logit is the sum of its concepts' margins, score minus threshold, on the model's own scale.

    `table` is (C, K): 1 if the class has the concept, 0 if not. NaN, unknown, counts as a half. A concept without a
    threshold is measured from the mean of its (N, K) `scores`.
    """
    weights = np.nan_to_num(table, nan=0.5)
    return Linear(weights, -weights @ np.where(np.isnan(thresholds), scores.mean(axis=0), thresholds))


def accuracy(logits: np.ndarray, codes: np.ndarray) -> float:
    known = codes >= 0
    return float(ratio((predict(logits) == codes).sum(), known.sum()))


def reliance(head: Linear, scores: np.ndarray) -> np.ndarray:
    """(C, K): the share of each class's logit spread that comes from each concept."""
    pull = np.abs(head.weights) * scores.std(axis=0)
    return np.nan_to_num(ratio(pull, pull.sum(axis=1, keepdims=True)))


def irrelevant_share(head: Linear, scores: np.ndarray, centre: np.ndarray, table: np.ndarray) -> float:
    """The share of the predicted class's absolute contributions that comes from concepts which that class lacks."""
    predicted = predict(head(scores))
    contributions = np.abs(head.weights[predicted] * (scores - centre))
    return float(known_mean(ratio((contributions * (table[predicted] == 0)).sum(axis=1), contributions.sum(axis=1))))


def true_scores(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Truth on the scores' scale: "present" is the mean of as many top scores as there are true positives."""
    replaced, truth = np.array(scores, order="F"), np.asfortranarray(truth)
    for concept in range(scores.shape[1]):
        known = ~np.isnan(truth[:, concept])
        present, ranked = truth[known, concept] == 1, np.sort(replaced[known, concept])
        if present.any() and not present.all():
            absent = (~present).sum()
            replaced[known, concept] = np.where(present, ranked[absent:].mean(), ranked[:absent].mean())
    return replaced


def intervention_curve(
    logits: np.ndarray, head: Linear, change: np.ndarray, codes: np.ndarray, order: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Accuracy once the first `count` concepts in `order` have moved by `change`."""
    accuracies, done = [], 0
    logits, moves, weights = logits.astype(np.float32), change.T[order].astype(np.float32), head.weights.T[order]
    for count in counts:
        logits += moves[done:count].T @ weights[done:count].astype(np.float32)
        accuracies.append(accuracy(logits, codes))
        done = count
    return np.array(accuracies)


def sensitivities(predicted: np.ndarray, codes: np.ndarray, groups: Groups) -> dict[int, Estimate]:
    """For each class among the (n,) codes, the share of its rows that are predicted rightly."""
    found = {}
    for code in np.unique(codes).tolist():
        rows = np.flatnonzero(codes == code)
        found[code] = share_of(predicted[rows] == code, groups_of(groups, rows))
    return found


def share_of(hits: np.ndarray, groups: Groups) -> Estimate:
    return estimates(share(hits[:, None], np.ones((len(hits), 1), dtype=bool), groups))[0]
