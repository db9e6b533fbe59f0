"""Concept scores as seen from the classes: the oracle head, reliance, interventions and leakage."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cbm_audit.core.arrays import known_mean, ratio
from cbm_audit.core.groups import Groups, groups_of
from cbm_audit.core.logits import MOST_CLASSES_RANKED
from cbm_audit.solvers.elastic_net import predict
from cbm_audit.solvers.linear import Linear
from cbm_audit.stats.agreement import auroc_with_interval, with_interval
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


def typical_slopes(head: Callable[[np.ndarray], np.ndarray], scores: np.ndarray) -> np.ndarray:
    """(C, K): how far each logit moves with each score, for any head. The (n, K) scores are in random order.

    Each score in turn is replaced by the next row's, and slope = rms(change of logit) / rms(change of score). That is
    |weight| for a linear head. Times the score's spread, it is the root of Sobol's total effect (Jansen, 1999).
    """
    logits, slopes = head(scores), []
    for concept, own in enumerate(scores.T):
        changed = scores.copy()
        changed[:, concept] = np.roll(own, 1)
        slopes.append(ratio(np.linalg.norm(head(changed) - logits, axis=0), np.linalg.norm(changed[:, concept] - own)))
    return np.nan_to_num(slopes).T


def reliance(slopes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(C, K): the share of each class's logit spread that comes from each concept."""
    pull = np.abs(slopes) * scores.std(axis=0)
    return np.nan_to_num(ratio(pull, pull.sum(axis=1, keepdims=True)))


def irrelevant_share(head: Linear, scores: np.ndarray, centre: np.ndarray, table: np.ndarray) -> float:
    """The share of the predicted class's absolute contributions that comes from concepts which that class lacks."""
    predicted = predict(head(scores))
    contributions = np.abs(head.weights[predicted] * (scores - centre))
    return float(known_mean(ratio((contributions * (table[predicted] == 0)).sum(axis=1), contributions.sum(axis=1))))


def true_scores(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Truth on the scores' scale: "present" is the mean of as many top scores as there are true positives.

    Likewise, a grade is the mean of the scores that have its ranks.
    """
    replaced, truth = np.array(scores, order="F"), np.asfortranarray(truth)
    for concept in range(scores.shape[1]):
        known = ~np.isnan(truth[:, concept])
        _, levels, counts = np.unique(truth[known, concept], return_inverse=True, return_counts=True)
        if len(counts) > 1:
            totals = np.add.reduceat(np.sort(replaced[known, concept]).astype(float), np.cumsum(counts) - counts)
            replaced[known, concept] = (totals / counts)[levels]
    return replaced


def sensitivities(predicted: np.ndarray, codes: np.ndarray, groups: Groups) -> dict[int, Estimate]:
    """For each class among the (n,) codes, the share of its rows that are predicted rightly."""
    found = {}
    for code in np.unique(codes).tolist():
        rows = np.flatnonzero(codes == code)
        found[code] = share_of(predicted[rows] == code, groups_of(groups, rows))
    return found


def performance(predicted: np.ndarray, codes: np.ndarray, log_odds: np.ndarray | None, groups: Groups) -> pd.DataFrame:
    """Each class against all others: n, AUROC, sensitivity and specificity with intervals, indexed by its code.

    `log_odds` are (n, C). Without them AUROC is undefined, and so is specificity among very many classes.
    """
    rows, by_class, counts = {}, sensitivities(predicted, codes, groups), np.bincount(codes)
    for code, sensitivity in by_class.items():
        area = specificity = Estimate()
        if log_odds is not None:
            area = estimates(auroc_with_interval(log_odds[:, [code]], (codes == code)[:, None] * 1.0, groups))[0]
        if len(by_class) <= MOST_CLASSES_RANKED:
            specificity = share_of(predicted[codes != code] != code, groups_of(groups, codes != code))
        rows[code] = {
            "n": counts[code],
            **with_interval("auroc", area),
            **with_interval("sensitivity", sensitivity),
            **with_interval("specificity", specificity),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def share_of(hits: np.ndarray, groups: Groups) -> Estimate:
    return estimates(share(hits[:, None], np.ones((len(hits), 1), dtype=bool), groups))[0]
