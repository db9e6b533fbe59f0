"""Rules that turn scores into presence. A concept is present where its score is above its threshold."""

from dataclasses import dataclass

import numpy as np

from cbm_audit.core.arrays import ratio
from cbm_audit.core.errors import InputError

REPAIR_PRECISION = 0.6  # that a repaired threshold aims at: a margin above what a pass needs
_HELP = "Give a number, 'median', 'prevalence:0.3' (with your share), or 'tuned' (on the training rows' true labels)"


@dataclass(frozen=True)
class ThresholdRule:
    kind: str  # fixed, prevalence or tuned
    value: float = np.nan

    def __str__(self) -> str:
        return "tuned on the training rows" if self.kind == "tuned" else f"{self.kind} {self.value:g}"

    def thresholds(self, scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """(K,) from (N, K) scores and truth, either of which may have NaN."""
        if self.kind == "fixed":
            return np.full(scores.shape[1], self.value)
        if self.kind == "tuned":
            return best_thresholds(scores, truth)
        known = [column[~np.isnan(column)] for column in scores.T]
        return np.array([np.quantile(column, 1 - self.value) if len(column) else np.nan for column in known])


def parse_rule(rule: object) -> ThresholdRule:
    text = str(rule).strip().lower()
    if text in ("median", "tuned"):
        return ThresholdRule("prevalence", 0.5) if text == "median" else ThresholdRule("tuned")
    kind, _, number = text.replace("=", ":").rpartition(":")
    try:
        value = float(number)
    except ValueError:
        value = np.nan
    if (kind in ("", "fixed") and np.isfinite(value)) or (kind == "prevalence" and 0 < value < 1):
        return ThresholdRule(kind or "fixed", value)
    raise InputError(f"{rule!r} is not a threshold rule. {_HELP}.")


def best_thresholds(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column, the cut with the highest balanced accuracy; NaN if its labels lack a side."""
    return precise_thresholds(scores, labels, np.broadcast_to(1.0, labels.shape), 0)


def precise_thresholds(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, precision: float) -> np.ndarray:
    """The same with (n, K) weights, and among the cuts that have at least that precision, if any has."""
    cuts, scores, labels = np.full(scores.shape[1], np.nan), np.asfortranarray(scores), np.asfortranarray(labels)
    for concept in range(scores.shape[1]):
        known = np.flatnonzero(~np.isnan(scores[:, concept] + labels[:, concept]))
        order = known[np.argsort(scores[known, concept])]
        ranked, present, own = (
            scores[order, concept].astype(float),
            labels[order, concept] > 0.5,
            weights[order, concept],
        )
        if present.any() and not present.all() and ranked[0] < ranked[-1]:
            hits, alarms = (side.sum() - np.cumsum(side)[:-1] for side in (own * present, own * ~present))
            gain = hits / own[present].sum() - alarms / own[~present].sum()
            is_precise = hits >= precision * (hits + alarms)
            best = np.argmax(np.where(np.diff(ranked) > 0, gain + 2 * is_precise, -np.inf))
            cuts[concept] = ranked[best : best + 2].mean()
    return cuts


def presence(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(scores) | np.isnan(thresholds), np.float32("nan"), scores > thresholds)


def two_modes(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the cut that explains most of its variance (Otsu, 1979), and the share that it explains."""
    ranked, below = np.sort(scores, axis=0), np.arange(1, len(scores))[:, None]
    explained = np.cumsum(ranked - ranked.mean(axis=0), axis=0)[:-1] ** 2 / (below * (len(scores) - below))
    best, columns = explained.argmax(axis=0), np.arange(scores.shape[1])
    return (ranked[best, columns] + ranked[best + 1, columns]) / 2, ratio(explained.max(axis=0), ranked.var(axis=0))
